#include "core/directions.h"
#include "core/matmul.h"
#include "kernels.h"

namespace railkern {
namespace {

double work_of(DistanceShape shape) {
  return (shape.columns + 16.0) * shape.rows * (shape.features + 64);
}

// One item of the batch at a time. Rows of a go through in blocks that stay in cache.
template <class T>
class Distances {
 public:
  using V = Vec<T>;

  Distances(DistanceShape shape, DistanceInputs<const T> in)
      : shape_(shape),
        in_(in),
        b_(shape.columns, shape.features, true),
        origin_(shape.features),
        b_gain_(shape.columns),
        // Short rows against many are quicker with b's rows as columns.
        b_columns_(
            shape.columns >= (shape.features <= 128 ? 1 : 4) * kLanes<T> ? shape.features : 0,
            shape.columns) {}

  void forward(Index item, T* out, int threads) {
    load_b(item, threads);
    const Index rows = shape_.rows, columns = shape_.columns, features = shape_.features;
    parallel_ranges(rows, threads_for(work_of(shape_), threads), [&](Index begin, Index end) {
      Directions<T> a(std::min(kBlock, rows), features, true);
      for (Index first = begin; first < end; first += kBlock) {
        const Index count = std::min(kBlock, end - first);
        const Matrix<T> block{out + (item * rows + first) * columns, columns};
        a.set(0, {in_.a[item] + first * features, features}, count, origin_);
        multiply({a.rows, count}, block);
        for (Index r = 0; r < count; ++r) finish_row(item, first + r, a, r, block[r]);
      }
    });
  }

  void backward(Index item, const T* d_out, DistanceInputs<T> d_in, int threads) {
    const Index rows = shape_.rows, columns = shape_.columns, features = shape_.features;
    load_b(item, threads);
    Directions<T> a(rows, features, true);
    const Grid<T> d_dots(rows, columns);
    // Sums over rows, of the gradients of b's gain, square and projection, a block at a time.
    Grid<T> d_columns(3 * ceil_div(rows, kBlock), columns);
    d_columns.fill(0);
    const Matrix<T> d_a{d_in.a[item], features}, d_b{d_in.b[item], features};

    parallel_ranges(
        ceil_div(rows, kBlock), threads_for(work_of(shape_), threads), [&](Index begin, Index end) {
          for (Index block = begin; block < end; ++block) {
            const Index first = block * kBlock, last = std::min(first + kBlock, rows);
            a.set(first, {in_.a[item] + first * features, features}, last - first, origin_);
            multiply({a.rows.from(first), last - first}, d_dots.from(first));
            typename Directions<T>::Gradient d_own[kBlock];
            for (Index i = first; i < last; ++i) {
              d_own[i - first] = pull_back_row(item, i, a, d_out + (item * rows + i) * columns,
                                               d_in, d_dots[i], d_columns.from(3 * block));
            }
            combine_rows<T>(as_is(d_dots.from(first), last - first), {b_.rows, columns}, features,
                            d_a.from(first), 1);
            for (Index i = first; i < last; ++i) a.pull_back(i, d_own[i - first], origin_, d_a[i]);
          }
        });

    combine_rows<T>(transposed<T>(d_dots, columns), {a.rows, rows}, features, d_b, threads);
    for (Index row = 3; row < 3 * ceil_div(rows, kBlock); ++row) {
      add_scaled<T>(d_columns[row % 3], 1, d_columns[row], columns);
    }
    for (Index j = 0; j < columns; ++j) {
      b_.pull_back(j, {d_columns[1][j], d_columns[2][j], 0}, origin_, d_b[j]);
      if (T* d_scale = d_in.b_scale[item]) d_scale[j] = -d_columns[0][j] * b_gain_[j] * b_gain_[j];
    }
  }

 private:
  static constexpr Index kBlock = 24;
  // A distance this far below its bulk is recomputed from the difference itself.
  static constexpr T kCancelled = 1.0 / 256;

  void load_b(Index item, int threads) {
    const Matrix<const T> b{in_.b[item], shape_.features};
    const Index sample = std::min<Index>(shape_.columns, 16), skip = shape_.columns / sample;
    b_.find_origin({b.data, skip * b.stride}, sample, [](Index) { return true; }, origin_);
    origin_square_ = dot<T>(origin_, origin_, shape_.features);
    threads = threads_for(8.0 * shape_.columns * shape_.features, threads);
    parallel_ranges(shape_.columns, threads, [&](Index begin, Index end) {
      b_.set(begin, b.from(begin), end - begin, origin_);
      for (Index j = begin; j < end; ++j) {
        b_gain_[j] = in_.b_scale.data ? 1 / in_.b_scale[item][j] : 1;
      }
    });
    if (b_columns_.data)
      transpose_matrix<T>({b_.rows, shape_.columns}, shape_.features, b_columns_);
  }

  void multiply(Rows<T> a, Matrix<T> dots) const {
    if (b_columns_.data) {
      combine_rows<T>(as_is(a.matrix, a.count), {b_columns_, shape_.features}, shape_.columns, dots,
                      1);
    } else {
      dot_rows<T>(a, {b_.rows, shape_.columns}, shape_.features, dots, 1);
    }
  }

  T a_gain(Index item, Index i) const { return in_.a_scale.data ? 1 / in_.a_scale[item][i] : 1; }

  const T* pair_scales(Index item, Index i) const {
    return in_.pair_scale.data ? in_.pair_scale[item] + i * shape_.columns : nullptr;
  }

  Difference<V> difference(T gain, const Directions<T>& a, Index r, const T* dots, auto v) const {
    return {.a = splat(gain),
            .b = v(b_gain_.data()),
            .zz = splat(a.square[r]),
            .zy = v(dots),
            .yy = v(b_.square.data()),
            .zo = splat(a.along[r]),
            .yo = v(b_.along.data()),
            .oo = splat(origin_square_)};
  }

  // Turns the dot products of a's row i, which is row r of the block, into distances.
  void finish_row(Index item, Index i, const Directions<T>& a, Index r, T* row) const {
    const T gain = a_gain(item, i);
    V least{};
    each_vector<T>(shape_.columns, [&](auto v) {
      const Difference<V> d = difference(gain, a, r, row, v);
      const V marked = d.square() < kCancelled * d.bulk() ? splat<T>(-1) : d.square();
      least = max(v.masked(-marked), least);
      v.set(row, marked);
    });
    const bool any_marked = max_lanes(least) > 0;
    for (Index j = 0; any_marked && j < shape_.columns; ++j) {
      if (row[j] < 0) row[j] = direct_square(gain, a.rows[r], b_gain_[j], b_.rows[j]);
    }
    if (const T* scale = pair_scales(item, i)) {
      each_vector<T>(shape_.columns, [=](auto v) { v.set(row, v(row) / (v(scale) * v(scale))); });
    }
  }

  T direct_square(T a, const T* z, T b, const T* y) const {
    const T* origin = origin_;
    return sum<T>(shape_.features, [=](auto v) {
      const V gap = a * (v(z) - v(y)) + (a - b) * (v(y) + v(origin));
      return gap * gap;
    });
  }

  // Turns the dot products of a's row i into their gradients, and adds to the column sums.
  typename Directions<T>::Gradient pull_back_row(Index item, Index i, const Directions<T>& a,
                                                 const T* d_row, DistanceInputs<T> d_in, T* dots,
                                                 Matrix<T> d_columns) const {
    const T gain = a_gain(item, i), *scale = pair_scales(item, i);
    V d_gain{}, d_square{}, d_along{};
    each_vector<T>(shape_.columns, [&](auto v) {
      const Difference<V> forward = difference(gain, a, i, dots, v);
      V d_distance = v(d_row);
      if (scale) {
        const V shrink = v.masked(1 / v(scale));
        d_distance *= shrink * shrink;
        v.set(d_in.pair_scale[item] + i * shape_.columns,
              -2 * d_distance * forward.square() * shrink);
      }
      const Difference<V> d = forward.pull_back(d_distance);
      v.set(dots, d.zy);
      d_gain += d.a;
      d_square += d.zz;
      d_along += d.zo;
      v.add(d_columns[0], d.b);
      v.add(d_columns[1], d.yy);
      v.add(d_columns[2], d.yo);
    });
    if (T* d_scale = d_in.a_scale[item]) d_scale[i] = -sum_lanes(d_gain) * gain * gain;
    return {sum_lanes(d_square), sum_lanes(d_along), 0};
  }

  const DistanceShape shape_;
  const DistanceInputs<const T> in_;
  Directions<T> b_;
  const Buffer<T> origin_, b_gain_;
  const Grid<T> b_columns_;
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
