// Both sides of one item of the batch, as directions from an origin amid b's rows.
#pragma once

#include "core/directions.h"
#include "kernels.h"

namespace railkern {

// Multiply-adds for one item, roughly.
inline double work_of(DistanceShape shape) {
  return (shape.columns + 16.0) * shape.rows * (shape.features + 64);
}

template <class T>
class Sides {
 public:
  Sides(DistanceShape shape, DistanceInputs<const T> in)
      : shape_(shape), in_(in), origin_(shape.features) {}

 protected:
  using V = Vec<T>;

  // Some rows of a or of b.
  struct Side {
    Side(Index capacity, Index features) : basis(capacity, features, true), gain(capacity) {}

    Rows<T> rows() const { return {basis.rows, count}; }

    Directions<T> basis;
    Buffer<T> gain;
    Index first = 0, count = 0;
  };

  void find_origin(Index item) {
    const Index sample = std::min<Index>(shape_.columns, 4), skip = shape_.columns / sample;
    mean_direction<T>(
        {in_.b[item], skip * shape_.features}, sample, shape_.features, true,
        [](Index) { return true; }, origin_);
    origin_square_ = dot<T>(origin_, origin_, shape_.features);
  }

  void load(Side& side, Index item, bool is_a, Index first, Index count, int threads) const {
    side.first = first;
    side.count = count;
    parallel_ranges(count, threads_for(16.0 * count * shape_.features, threads),
                    [&](Index begin, Index end) { fill(side, item, is_a, begin, end - begin); });
  }

  // From the side's own row `at` on.
  void fill(Side& side, Index item, bool is_a, Index at, Index count) const {
    const Index first = side.first + at, features = shape_.features;
    const T *x = (is_a ? in_.a : in_.b)[item], *scale = (is_a ? in_.a_scale : in_.b_scale)[item];
    side.basis.set(at, {x + first * features, features, count}, origin_);
    each_vector<T>(
        count, [&](auto v) { v.set(side.gain + at, scale ? 1 / v(scale + first) : splat<T>(1)); });
  }

  const T* pair_scales(Index item, Index i) const {
    return in_.pair_scale.data ? in_.pair_scale[item] + i * shape_.columns : nullptr;
  }

  // Maps a position among b's rows, and their dots with row r of a, to their difference from it.
  RAILKERN_INLINE auto differences(const Side& a, Index r, const Side& b) const {
    return [gain = a.gain[r], zz = a.basis.square[r], zo = a.basis.along[r], oo = origin_square_,
            gains = b.gain.data(), yy = b.basis.square.data(),
            yo = b.basis.along.data()](auto v, V dots = V{}) {
      return Difference<V>{splat(gain), v(gains),  splat(zz), dots,
                           v(yy),       splat(zo), v(yo),     splat(oo)};
    };
  }

  const DistanceShape shape_;
  const DistanceInputs<const T> in_;
  const Buffer<T> origin_;
  T origin_square_ = 0;
};

// Gives each thread a Worker, and calls its run(item, args..., threads) on each item.
template <class Worker, class T>
void each_item(DistanceShape shape, DistanceInputs<const T> in, int threads, auto... args) {
  share_out(shape.batch, work_of(shape), threads, [&](Index begin, Index end, int inner) {
    Worker worker(shape, in);
    for (Index item = begin; item < end; ++item) worker.run(item, args..., inner);
  });
}

}  // namespace railkern
