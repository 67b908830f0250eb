// Distances from dot products without their usual cancellation.
//
// Rows are normalised if wanted, and then stored as z = u - origin, with the origin in their
// midst. Dot products of such rows keep their digits however large an offset the features share.
#pragma once

#include "core/pairs.h"

namespace railkern {

constexpr double kLeastNorm = 1e-12;

template <class V>
RAILKERN_INLINE V norm_from(V square) {
  return max(splat(Scalar<V>(kLeastNorm)), sqrt(square));
}

// An origin: the mean of the rows of x that are wanted and finite, normalised if asked.
template <class T>
void mean_direction(Matrix<const T> x, Index count, Index features, bool normalise, auto wanted,
                    T* origin) {
  std::fill_n(origin, features, 0);
  Index found = 0;
  for (Index r = 0; r < count; ++r) {
    if (!wanted(r)) continue;
    const T length = norm_from(splat(dot(x[r], x[r], features)))[0];
    if (!std::isfinite(length)) continue;
    add_scaled(origin, normalise ? 1 / length : 1, x[r], features);
    ++found;
  }
  set_scaled(origin, T(1) / std::max<Index>(found, 1), origin, features);
}

// Rows of a table: the first `count`, or those that `picks` names.
template <class T>
struct PickedRows {
  const T* table;
  Index width, count;
  const std::int64_t* picks = nullptr;

  const T* operator[](Index r) const { return table + (picks ? picks[r] : r) * width; }

  PickedRows part(Index first, Index size) const {
    if (picks) return {table, width, size, picks + first};
    return {table + first * width, width, size};
  }

  // Bytes from row r to what will be read soon, for a reader of so many rows at a time. Unless
  // that is fetched, memory idles between rows.
  Index lead(Index r, Index at_a_time = 1) const {
    const Index bytes = width * sizeof(T);
    const Index ahead = std::max(Index{8192} >> std::bit_width(std::size_t(bytes - 1)), at_a_time);
    return (picks ? picks[std::min(r + ahead, count - 1)] - picks[r] : ahead) * bytes;
  }
};

template <class T>
class Directions {
 public:
  Directions(Index count, Index features, bool normalise)
      : rows(count, features),
        norm(count),
        square(count),
        along(count),
        features_(features),
        normalise_(normalise) {}

  // Stores the rows of x from row `first` on. They may be those rows themselves.
  void set(Index first, PickedRows<T> x, const T* origin) {
    // Short rows go many at a time, so that none waits for its own norm.
    const Index group = features_ <= 128 ? 4 * kAtOnce : kAtOnce;
    for (Index begin = 0; begin < x.count; begin += group) {
      const PickedRows<T> some = x.part(begin, x.count - begin);
      const Index count = std::min(group, some.count);
      if (normalise_) {
        measure(first + begin, some, count);
        centre<true>(first + begin, some, count, origin);
      } else {
        std::fill_n(norm + first + begin, count, 1);
        centre<false>(first + begin, some, count, origin);
      }
    }
  }

  // The gradients of one row's own numbers.
  struct Gradient {
    T square, along, norm;
  };

  // Adds them to d_z, the gradient of the stored row, and turns that into the gradient of x.
  void pull_back(Index r, Gradient d, const T* origin, T* d_z) const {
    const T* const z = rows[r];
    if (!normalise_) return add_scaled(d_z, 2 * d.square, z, features_);
    const T radial = sum<T>(features_, [=](auto v) {
      const Vec<T> total = v(d_z) + 2 * d.square * v(z) + d.along * v(origin);
      v.set(d_z, total);
      return total * (v(z) + v(origin));
    });
    const T shrink = 1 / norm[r], outward = norm[r] > T(kLeastNorm) ? d.norm - radial * shrink : 0;
    each_vector<T>(features_,
                   [=](auto v) { v.set(d_z, shrink * v(d_z) + outward * (v(z) + v(origin))); });
  }

  Grid<T> rows;
  Buffer<T> norm, square, along;  // |x| if normalised, z . z, and z . origin

 private:
  static constexpr int kAtOnce = 4;

  // Both take the first `count` rows of x, and store them from row `first` on. They share the
  // fetching of later rows, so that memory is busy during both.
  __attribute__((noinline, flatten)) void measure(Index first, PickedRows<T> x, Index count) {
    T* const norms = norm + first;
    each_row_tile<kAtOnce>(0, count, [=, length = features_](Index r, auto tile) {
      constexpr int N = tile();
      const T* from[N];
      Index lead[N];
      for (int i = 0; i < N; ++i) {
        from[i] = x[r + i];
        lead[i] = x.lead(r + i, kAtOnce);
      }
      const auto squares = sums<T, N>(length, [=](Vec<T>* totals, auto v) {
        RAILKERN_UNROLL
        for (int i = 0; i < N; ++i) {
          if (i < N / 2) prefetch(from[i] + v.at, lead[i]);
          totals[i] += v(from[i]) * v(from[i]);
        }
      });
      each_vector<T>(N, [&](auto v) { v.set(norms + r, norm_from(load(squares.data() + v.at))); });
    });
  }

  // Zeros fill each row's last vector.
  template <bool Normalised>
  __attribute__((noinline, flatten)) void centre(Index first, PickedRows<T> x, Index count,
                                                 const T* origin) {
    const Matrix<T> z = rows.from(first);
    each_row_tile<kAtOnce>(0, count, [&, length = features_](Index r, auto tile) {
      constexpr int N = tile();
      const T* from[N];
      Index lead[N];
      T shrink[N];
      for (int i = 0; i < N; ++i) {
        from[i] = x[r + i];
        // Long rows that are read only once would push the next ones out of the cache.
        lead[i] = !Normalised && length * sizeof(T) > 8192 ? 1024 : x.lead(r + i, kAtOnce);
        shrink[i] = 1 / norm[first + r + i];
      }
      const auto found = sums<T, 2 * N>(length, [=](Vec<T>* totals, auto v) {
        const Vec<T> base = v(origin);
        RAILKERN_UNROLL
        for (int i = 0; i < N; ++i) {
          if (!Normalised || i >= N / 2) prefetch(from[i] + v.at, lead[i]);
          const Vec<T> offset =
              Normalised ? multiply_subtract(v(from[i]), shrink[i], base) : v(from[i]) - base;
          store(z[r + i] + v.at, offset);
          totals[i] += offset * offset;
          if (Normalised) totals[N + i] += offset * base;
        }
      });
      std::copy_n(&found[0], N, square + first + r);
      std::copy_n(&found[N], N, along + first + r);
    });
  }

  const Index features_;
  const bool normalise_;
};

// The difference a (z + origin) - b (y + origin) = a z - b y + c origin, from dot products alone.
template <class V>
struct Difference {
  V a, b, zz, zy, yy, zo, yo, oo;

  V c() const { return a - b; }
  V dot_z() const { return a * zz - b * zy + c() * zo; }
  V dot_y() const { return a * zy - b * yy + c() * yo; }
  V dot_origin() const { return a * zo - b * yo + c() * oo; }

  V square() const {
    return a * a * zz + b * (b * yy - 2 * a * zy) + c() * (2 * a * zo - 2 * b * yo + c() * oo);
  }
  // Rounding errs in proportion to this, so a square far below it has lost digits.
  V bulk() const { return a * a * zz + b * (b * yy) + c() * c() * oo; }

  // The gradient of each member, given that of the square.
  Difference pull_back(V d) const {
    const V da = d * a, db = d * b, dc = d * c();
    return {.a = 2 * d * (dot_z() + dot_origin()),
            .b = -2 * d * (dot_y() + dot_origin()),
            .zz = da * a,
            .zy = -2 * da * b,
            .yy = db * b,
            .zo = 2 * dc * a,
            .yo = -2 * dc * b,
            .oo = dc * c()};
  }
};

}  // namespace railkern
