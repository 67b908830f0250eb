// Threads share out whole outputs and never split a sum, so results ignore the thread count.
#pragma once

#include <algorithm>

#include "core/simd.h"

namespace railkern {

// As many threads as `work`, in multiply-adds or the like, repays. Moving data between cores
// costs more than waking them, so each needs some 15 microseconds of it.
inline int threads_for(double work, int threads) {
  constexpr double kWorkPerThread = 100'000 * kLanes<float>;
  if (threads == 1 || work < 2 * kWorkPerThread) return 1;
  return int(std::min(work / kWorkPerThread, double(threads)));
}

// Refers to a lambda that outlives it. A body is so compiled once: an inlined second copy could
// fuse other multiply-adds, and one thread would then round otherwise than two.
template <class... Args>
class FunctionRef {
 public:
  template <class Body>
  FunctionRef(const Body& body)
      : body_(&body),
        call_([](const void* body, Args... args) { (*static_cast<const Body*>(body))(args...); }) {}

  void operator()(Args... args) const { call_(body_, args...); }

 private:
  const void* body_;
  void (*call_)(const void*, Args...);
};

// Calls body(begin, end) on equal shares of the tasks.
void parallel_ranges(Index tasks, int threads, FunctionRef<Index, Index> body);

// For tasks that can use threads themselves: calls body(begin, end, threads for each task).
// `work` is that of one task. Small ones gain little from threads of their own.
void share_out(Index tasks, double work, int threads, FunctionRef<Index, Index, int> body);

}  // namespace railkern
