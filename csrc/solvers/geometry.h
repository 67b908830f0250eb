// Tables between prototypes and rows. Each has a row for every class, so vectors run along
// examples.
#pragma once

#include "core/elementary.h"
#include "core/matmul.h"

namespace railkern {

// What takes a row to unit length, as torch's normalize does.
template <class T>
T inverse_norm(const T* row, Index length) {
  return 1 / std::max(std::sqrt(dot(row, row, length)), T(1e-12));
}

template <class T>
void find_cosines(Rows<T> prototypes, Rows<T> rows, Index features, Matrix<T> out, int threads) {
  dot_rows(prototypes, rows, features, out, threads);
  const Buffer<T> of_rows(rows.count);
  for (Index i = 0; i < rows.count; ++i) of_rows[i] = inverse_norm(rows.matrix[i], features);
  for (Index k = 0; k < prototypes.count; ++k) {
    const T factor = inverse_norm(prototypes.matrix[k], features);
    each_vector<T>(rows.count,
                   [&](auto v) { v.set(out[k], factor * v(out[k]) * v(of_rows.data())); });
  }
}

template <class T>
struct SquaredGap {
  static constexpr int kSums = 1, kPlanes = 1, kRows = 5;
  static constexpr int columns(int rows) { return kRegisters == 32 ? 4 : rows > 3 ? 2 : 3; }
  Vec<T> load(const T* row, auto v) const { return v(row); }
  void add(Vec<T>* sums, Vec<T> a, Vec<T> b) const { *sums += (a - b) * (a - b); }
};

// From the differences themselves. A prototype may lie a step of 1e-5 from its one example.
template <class T>
void find_squared_distances(Rows<T> prototypes, Rows<T> rows, Index features, Matrix<T> out,
                            int threads) {
  reduce_pairs(SquaredGap<T>{}, prototypes, rows, features, Pairs::kAll, {out}, threads);
}

template <class T>
void find_minus_distances(Rows<T> prototypes, Rows<T> rows, Index features, Matrix<T> out,
                          int threads) {
  find_squared_distances(prototypes, rows, features, out, threads);
  for (Index k = 0; k < prototypes.count; ++k) {
    each_vector<T>(rows.count, [&](auto v) { v.set(out[k], -sqrt(v(out[k]))); });
  }
}

// Over the classes, at the examples `v`. logit(k) is read twice. Returns the log of the normaliser.
template <class T, class Logit>
RAILKERN_INLINE Vec<T> softmax(Index classes, auto v, Logit logit, Matrix<T> out) {
  Vec<T> top = logit(0), total{};
  for (Index k = 1; k < classes; ++k) top = max(top, logit(k));
  for (Index k = 0; k < classes; ++k) {
    const Vec<T> odds = exp(logit(k) - top);
    total += odds;
    v.set(out[k], odds);
  }
  const Vec<T> share = 1 / total;
  for (Index k = 0; k < classes; ++k) v.set(out[k], v(out[k]) * share);
  return top + log(total);
}

template <class T>
Buffer<T> mean_row(Rows<T> rows, Index features) {
  Buffer<T> mean(features);
  const T share = T(1) / rows.count;
  combine_rows<T>({&share, 1, 0, 0}, rows, features, {mean, features}, 1);
  return mean;
}

}  // namespace railkern
