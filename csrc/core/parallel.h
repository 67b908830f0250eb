// Threads share out whole outputs and never split a sum, so results ignore the thread count.
#pragma once

#include <algorithm>
#include <exception>

#include "core/index.h"

namespace railkern {

// As many threads as `work`, in multiply-adds or the like, repays. Moving data between cores
// costs more than waking them, so each needs some 15 microseconds of it.
inline int threads_for(double work, int threads) {
  constexpr double kWorkPerThread = 2'000'000;
  if (threads == 1 || work < 2 * kWorkPerThread) return 1;
  return int(std::min(work / kWorkPerThread, double(threads)));
}

// Calls body(begin, end) on equal shares of the tasks.
template <class Body>
void parallel_ranges(Index tasks, int threads, Body body) {
  const int shares = int(std::min<Index>(tasks, threads));
  if (shares <= 1) {
    if (tasks > 0) body(Index{0}, tasks);
    return;
  }
  std::exception_ptr failure;
  // Always the full team: OpenMP would destroy the threads that a smaller one leaves out.
#ifdef _OPENMP
#pragma omp parallel for num_threads(threads) schedule(static, 1)
#endif
  for (int share = 0; share < shares; ++share) {
    try {
      body(tasks * share / shares, tasks * (share + 1) / shares);
    } catch (...) {
#ifdef _OPENMP
#pragma omp critical
#endif
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

// For tasks that can use threads themselves: calls body(begin, end, threads for each task).
// `work` is that of one task. Small ones gain little from threads of their own.
template <class Body>
void share_out(Index tasks, double work, int threads, Body body) {
  if (threads == 1) return tasks > 0 ? body(Index{0}, tasks, 1) : void();
  const bool even = tasks % threads == 0 || tasks >= 4 * threads;
  if (even || threads_for(work / 8, threads) <= tasks / 2) {
    parallel_ranges(tasks, threads_for(tasks * work, threads),
                    [&](Index begin, Index end) { body(begin, end, 1); });
  } else {
    body(Index{0}, tasks, threads);
  }
}

}  // namespace railkern
