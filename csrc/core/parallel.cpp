#include "core/parallel.h"

#include <exception>

namespace railkern {

void parallel_ranges(Index tasks, int threads, FunctionRef<Index, Index> body) {
  const int shares = int(std::min<Index>(tasks, threads));
  if (shares <= 1) {
    if (tasks > 0) body(0, tasks);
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

void share_out(Index tasks, double work, int threads, FunctionRef<Index, Index, int> body) {
  if (threads == 1) return tasks > 0 ? body(0, tasks, 1) : void();
  const bool even = tasks % threads == 0 || tasks >= 16 * threads;
  if (even || threads_for(work / 8, threads) <= tasks / 2) {
    parallel_ranges(tasks, threads_for(tasks * work, threads),
                    [&](Index begin, Index end) { body(begin, end, 1); });
  } else {
    // Whole rounds need no thread to wait for another. The rest then share the threads.
    const Index in_rounds = tasks / threads * threads;
    parallel_ranges(in_rounds, threads, [&](Index begin, Index end) { body(begin, end, 1); });
    body(in_rounds, tasks, threads);
  }
}

}  // namespace railkern
