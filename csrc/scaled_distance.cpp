#include "core/directions.h"
#include "core/matmul.h"
#include "kernels.h"

namespace railkern {
namespace {

double work_of(DistanceShape shape) {
  return (shape.columns + 16.0) * shape.rows * (shape.features + 64);
}

// One item of the batch at a time.
template <class T>
class Distances {
 public:
  using V = Vec<T>;

  Distances(DistanceShape shape, DistanceInputs<const T> in)
      : shape_(shape), in_(in), origin_(shape.features) {}

  // The side with fewer rows is centred whole. The other goes by in blocks that stay in cache.
  void forward(Index item, T* out, int threads) {
    const Index rows = shape_.rows, columns = shape_.columns, features = shape_.features;
    const bool a_goes_by = rows >= columns;
    const Index few = std::min(rows, columns), many = std::max(rows, columns);
    find_origin(item);
    Side whole(few, features);
    load(whole, item, !a_goes_by, 0, few, threads);

    // Distances are symmetric, so either side can lie across the lanes. If a does, the result must
    // be transposed.
    const double turning = (a_goes_by ? 1 : -1) * kTransposingCost / features;
    const bool whole_is_across =
        cost_of_dot_columns<T>(few) + kTransposingCost / many + kFinishingCost / few / features <
        cost_of_dot_rows<T>(few, many, features) + turning;
    const bool a_is_across = whole_is_across != a_goes_by;
    Columns<T> packed(whole_is_across ? few : 0, features);
    if (whole_is_across) packed.set(whole.rows(), threads);

    // A product runs at full speed on any block if the whole side is cached too, and otherwise
    // needs a block that repays reading that side again.
    const Index fitting = (128 << 10) / sizeof(T) / (features + few);
    const Index least = few < 24 ? 2 * kLanes<T> : few < 96 ? 48 : 96;
    const Index step = whole_is_across ? 6 : 2 * kLanes<T>, vectors = ceil_div(many, step);
    const Index blocks = ceil_div(many, std::clamp<Index>(fitting, least, 384));
    const auto edge = [&](Index n) { return std::min(vectors * n / blocks * step, many); };
    share_out(blocks, work_of(shape_) / blocks, threads, [&](Index begin, Index end, int inner) {
      const Index size = std::min(ceil_div(vectors, blocks) * step, many);
      Side part(size, features);
      const Side &down = whole_is_across ? part : whole, &across = whole_is_across ? whole : part;
      const Side &a = a_goes_by ? part : whole, &b = a_goes_by ? whole : part;
      const Grid<T> dots(whole_is_across ? size : few, whole_is_across ? few : size);
      for (Index block = begin; block < end; ++block) {
        load(part, item, a_goes_by, edge(block), edge(block + 1) - edge(block), inner);
        if (whole_is_across) {
          dot_columns<T>(part.rows(), packed, dots, inner);
        } else {
          dot_rows<T>(whole.rows(), part.rows(), features, dots, inner);
        }
        const Matrix<T> tile{out + (item * rows + a.first) * columns + b.first, columns};
        finish(down, across, dots, a_is_across ? dots : tile);
        if (a_is_across) transpose_matrix<T>({dots, b.count}, a.count, tile);
        if (in_.pair_scale.data) divide_by_pair_scales(item, a, b, tile);
      }
    });
  }

  void backward(Index item, const T* d_out, DistanceInputs<T> d_in, int threads) {
    const Index rows = shape_.rows, columns = shape_.columns, features = shape_.features;
    const Index size = columns < 96 ? 24 : 96, blocks = ceil_div(rows, size);
    find_origin(item);
    Side a(rows, features), b(columns, features);
    load(b, item, false, 0, columns, threads);
    const Grid<T> d_dots(rows, columns);
    // Sums over rows, of the gradients of b's gain, square and projection, a block at a time.
    Grid<T> d_columns(3 * blocks, columns);
    d_columns.fill(0);
    const Matrix<T> d_a{d_in.a[item], features}, d_b{d_in.b[item], features};

    share_out(blocks, work_of(shape_) / blocks, threads, [&](Index begin, Index end, int inner) {
      const Buffer<RowGradient> d_own(size);
      for (Index block = begin; block < end; ++block) {
        const Index first = block * size, count = std::min(size, rows - first);
        fill(a, item, true, first, count);
        if (in_.pair_scale.data) {
          dot_rows<T>({a.basis.rows.from(first), count}, b.rows(), features, d_dots.from(first),
                      inner);
        }
        for (Index i = first; i < first + count; ++i) {
          d_own[i - first] = pull_back_row(item, a, i, b, d_out + (item * rows + i) * columns, d_in,
                                           d_dots[i], d_columns.from(3 * block));
        }
        combine_rows<T>(as_is(d_dots.from(first), count), {b.basis.rows, columns}, features,
                        d_a.from(first), inner);
        for (Index i = first; i < first + count; ++i) {
          pull_back(a, i, d_own[i - first], d_a[i], d_in.a_scale[item]);
        }
      }
    });

    combine_rows<T>(transposed<T>(d_dots, columns), {a.basis.rows, rows}, features, d_b, threads);
    for (Index row = 3; row < 3 * blocks; ++row) {
      add_scaled<T>(d_columns[row % 3], 1, d_columns[row], columns);
    }
    for (Index j = 0; j < columns; ++j) {
      pull_back(b, j, {d_columns[0][j], d_columns[1][j], d_columns[2][j]}, d_b[j],
                d_in.b_scale[item]);
    }
  }

 private:
  // A distance this far below its bulk is recomputed from the difference itself.
  static constexpr T kCancelled = 1.0 / 256;
  // What each row of dots costs finish() whatever its length, in multiply-adds: 20 cycles.
  static constexpr double kFinishingCost = 40 * kLanes<T>;

  struct RowGradient {
    T gain, square, along;
  };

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

  // From dot products to distances, which may take their place.
  __attribute__((noinline)) void finish(const Side& down, const Side& across, Matrix<const T> dots,
                                        Matrix<T> out) const {
    for (Index r = 0; r < down.count; ++r) {
      const auto difference = differences(down, r, across);
      V margin{};
      each_vector<T>(across.count, [&, from = dots[r], to = out[r]](auto v) {
        const Difference<V> d = difference(v, v(from));
        margin = min(v.masked(d.square() - kCancelled * d.bulk()), margin);
        v.set(to, d.square());
      });
      if (any_lane(margin < 0)) mend(down, r, across, out[r]);
    }
  }

  __attribute__((noinline)) void mend(const Side& a, Index r, const Side& b, T* distances) const {
    const auto difference = differences(a, r, b);
    each_vector<T>(b.count, [&](auto v) {
      const auto is_cancelled = v(distances) < kCancelled * difference(v).bulk();
      for (Index j = v.at; any_lane(is_cancelled) && j < v.at + v.count; ++j) {
        if (!is_cancelled[j - v.at]) continue;
        distances[j] = direct_square(a.gain[r], a.basis.rows[r], b.gain[j], b.basis.rows[j]);
      }
    });
  }

  void divide_by_pair_scales(Index item, const Side& a, const Side& b, Matrix<T> tile) const {
    for (Index r = 0; r < a.count; ++r) {
      const T* scale = pair_scales(item, a.first + r) + b.first;
      each_vector<T>(b.count, [=](auto v) { v.set(tile[r], v(tile[r]) / (v(scale) * v(scale))); });
    }
  }

  T direct_square(T a, const T* z, T b, const T* y) const {
    const T* origin = origin_;
    return sum<T>(shape_.features, [=](auto v) {
      const V gap = a * (v(z) - v(y)) + (a - b) * (v(y) + v(origin));
      return gap * gap;
    });
  }

  // Fills `dots` with their gradients for a's row i, and adds to the column sums. Only a pair's
  // scale needs the dots themselves: pull_back() adds their share of the gains' gradients.
  RowGradient pull_back_row(Index item, const Side& a, Index i, const Side& b, const T* d_row,
                            DistanceInputs<T> d_in, T* dots, Matrix<T> d_columns) const {
    const T* scale = pair_scales(item, i);
    const auto difference = differences(a, i, b);
    V d_gain{}, d_square{}, d_along{};
    each_vector<T>(shape_.columns, [&](auto v) {
      V d_distance = v(d_row);
      if (scale) {
        const V shrink = v.masked(1 / v(scale));
        d_distance *= shrink * shrink;
        v.set(d_in.pair_scale[item] + i * shape_.columns,
              -2 * d_distance * difference(v, v(dots)).square() * shrink);
      }
      const Difference<V> d = difference(v).pull_back(d_distance);
      v.set(dots, d.zy);
      d_gain += d.a;
      d_square += d.zz;
      d_along += d.zo;
      v.add(d_columns[0], d.b);
      v.add(d_columns[1], d.yy);
      v.add(d_columns[2], d.yo);
    });
    return {sum_lanes(d_gain), sum_lanes(d_square), sum_lanes(d_along)};
  }

  // d_x arrives as the gradient that the dots give row r.
  void pull_back(const Side& side, Index r, RowGradient d, T* d_x, T* d_scales) const {
    if (const T gain = side.gain[r]; d_scales) {
      d_scales[r] = -gain * (gain * d.gain + dot<T>(side.basis.rows[r], d_x, shape_.features));
    }
    side.basis.pull_back(r, {d.square, d.along, 0}, origin_, d_x);
  }

  const DistanceShape shape_;
  const DistanceInputs<const T> in_;
  const Buffer<T> origin_;
  T origin_square_ = 0;
};

template <class T, class Body>
void each_item(DistanceShape shape, DistanceInputs<const T> in, int threads, Body body) {
  share_out(shape.batch, work_of(shape), threads, [&](Index begin, Index end, int inner) {
    Distances<T> distances(shape, in);
    for (Index item = begin; item < end; ++item) body(distances, item, inner);
  });
}

}  // namespace

template <class T>
void scaled_distance(DistanceShape shape, DistanceInputs<const T> in, T* out, int threads) {
  if (shape.rows == 0 || shape.columns == 0) return;
  each_item(shape, in, threads, [=](Distances<T>& distances, Index item, int inner) {
    distances.forward(item, out, inner);
  });
}

template <class T>
void scaled_distance_backward(DistanceShape shape, DistanceInputs<const T> in, const T* d_out,
                              DistanceInputs<T> d_in, int threads) {
  if (shape.rows == 0 || shape.columns == 0) {
    for (auto d : {d_in.a, d_in.b, d_in.a_scale, d_in.b_scale}) {
      std::fill_n(d.data, shape.batch * d.size, 0);
    }
    return;
  }
  each_item(shape, in, threads, [=](Distances<T>& distances, Index item, int inner) {
    distances.backward(item, d_out, d_in, inner);
  });
}

template void scaled_distance(DistanceShape, DistanceInputs<const float>, float*, int);
template void scaled_distance(DistanceShape, DistanceInputs<const double>, double*, int);
template void scaled_distance_backward(DistanceShape, DistanceInputs<const float>, const float*,
                                       DistanceInputs<float>, int);
template void scaled_distance_backward(DistanceShape, DistanceInputs<const double>, const double*,
                                       DistanceInputs<double>, int);

}  // namespace railkern
