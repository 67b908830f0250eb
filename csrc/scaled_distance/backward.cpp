#include "core/matmul.h"
#include "scaled_distance/sides.h"

namespace railkern {
namespace {

template <class T>
class DistanceGradient : public Sides<T> {
  using Base = Sides<T>;
  using Base::shape_, Base::in_, Base::origin_, Base::find_origin, Base::load, Base::fill,
      Base::pair_scales, Base::differences;
  using typename Base::Side, typename Base::V;

 public:
  using Base::Base;

  void run(Index item, const T* d_out, DistanceInputs<T> d_in, int threads) {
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
  struct RowGradient {
    T gain, square, along;
  };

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
};

}  // namespace

template <class T>
void scaled_distance_backward(DistanceShape shape, DistanceInputs<const T> in, const T* d_out,
                              DistanceInputs<T> d_in, int threads) {
  if (shape.rows == 0 || shape.columns == 0) {
    for (auto d : {d_in.a, d_in.b, d_in.a_scale, d_in.b_scale}) {
      std::fill_n(d.data, shape.batch * d.size, 0);
    }
    return;
  }
  each_item<DistanceGradient<T>>(shape, in, threads, d_out, d_in);
}

template void scaled_distance_backward(DistanceShape, DistanceInputs<const float>, const float*,
                                       DistanceInputs<float>, int);
template void scaled_distance_backward(DistanceShape, DistanceInputs<const double>, const double*,
                                       DistanceInputs<double>, int);

}  // namespace railkern
