// How an episode is cut up and worked through. The shape alone decides, never the thread count.
#pragma once

#include <numeric>

#include "core/simd.h"
#include "kernels.h"

namespace railkern {

// Multiply-adds for one path of one episode, roughly.
inline double work_of(const Clustering& task) {
  const double per_feature = 8.0 + 2.0 * task.hidden + 2.0 * task.classes * (task.steps + 1);
  return (per_feature * task.queries + 8.0 * task.shots) * (task.features[0] + 16);
}

// Some queries, which go through a whole step while they are in cache.
struct QueryBlock {
  Index index, first, count;
  Index segment;       // whose sums it adds to
  bool opens_segment;  // and so starts those sums
  Index worker;        // whose scratch it uses
};

template <class T>
class Route {
 public:
  Route(const Clustering& task, bool for_gradient)
      : for_gradient(for_gradient),
        kept_steps(for_gradient ? task.steps + 1 : 1),
        queries_(task.queries),
        classes_(task.classes),
        features_(std::reduce(task.features.begin(), task.features.end())) {
    by_gram = !for_gradient && gram_pays(task.steps, task.features.size());
    if (!by_gram && !for_gradient) cut_into_blocks();
    const double bytes = double(queries_) * features_ * sizeof(T);
    keeps_queries = blocks() == 1 || (task.steps > 0 && (bytes <= kLastCache || task.hidden > 0));
    // A product along short rows mostly sums lanes, and one with many classes transposes anyway.
    const bool wants_columns =
        features_ <= 24 * kLanes<T> * std::ssize(task.features) || classes_ >= 24;
    keeps_columns = !by_gram && 2 * bytes <= kLastCache && task.steps > 1 && wants_columns;
  }

  Index blocks() const { return segments * blocks_in_segment; }
  Index block_size() const { return ceil_div(vectors(), blocks()) * kLanes<T>; }

  QueryBlock block(Index index, Index worker) const {
    const auto edge = [&](Index n) {
      return std::min(vectors() * n / blocks() * kLanes<T>, queries_);
    };
    return {index,
            edge(index),
            edge(index + 1) - edge(index),
            index / blocks_in_segment,
            index % blocks_in_segment == 0,
            worker};
  }

  // Arrays have a row for each class of each kept step. Otherwise a step overwrites the last.
  Index first_row(Index step) const { return for_gradient ? step * classes_ : 0; }

  const bool for_gradient;
  const Index kept_steps;
  bool by_gram;
  bool keeps_queries;  // centred, from step to step. If not, each step centres its blocks afresh
  bool keeps_columns;  // and transposed too
  Index segments = 1, blocks_in_segment = 1;

 private:
  // The shares of the second and last caches that one core can count on, on most processors.
  static constexpr Index kSecondCache = 256 << 10, kLastCache = 12 << 20;

  Index vectors() const { return ceil_div(queries_, kLanes<T>); }

  // Counts multiply-adds. A Zen 3 does 45 billion a second, and in the time that it reads
  // a value it could do about 3 if that is cached, and 10 if it comes from memory at 19 GB/s.
  bool gram_pays(Index steps, Index paths) const {
    const double M = queries_, K = classes_, D = double(features_) / paths;
    const auto read = [&](double values) {
      return values * (values * paths * sizeof(T) <= kLastCache ? 3 : 10);
    };
    const double by_rows = (2 * steps + 1) * K * M * D + steps * (read(M * D) + 3 * M * D);
    const double by_gram = (M / 2 + 2 * K) * M * D + steps * (K * M * M + read(M * M));
    return steps > 0 && by_gram < by_rows;
  }

  // Threads can share a sum only in fixed segments. Each has sums of its own, so it must be long
  // beside their number. So must a block, or it would spend its time reading the prototypes.
  void cut_into_blocks() {
    const Index most_segments = queries_ / std::max<Index>(128, 2 * classes_);
    segments = std::bit_floor<std::size_t>(std::clamp<Index>(most_segments, 1, 32));
    const Index fitting = kSecondCache / sizeof(T) / (features_ + 3 * classes_);
    const Index size =
        std::clamp<Index>(fitting, std::min<Index>(round_up(4 * classes_, kLanes<T>), 128), 256);
    blocks_in_segment = std::max<Index>(ceil_div(queries_, segments * size), 1);
  }

  const Index queries_, classes_, features_;
};

}  // namespace railkern
