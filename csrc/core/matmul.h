// The small and skinny matrix products inside the fused kernels. A BLAS would spend longer
// packing them than multiplying, and its sums would depend on the thread count.
#pragma once

#include "core/pairs.h"

namespace railkern {

enum class Into { kReplace, kAdd };

// out[i][j] = a[i] . b[j]
template <class T>
void dot_rows(Rows<T> a, Rows<T> b, Index length, Matrix<T> out, int threads,
              Pairs pairs = Pairs::kAll);

// Rows laid out for dot_columns: transposed, with the values of each tile of the product in one
// run.
template <class T>
class Columns {
 public:
  static constexpr Index kWidth = kRegisters / 8 * kLanes<T>;  // rows in a tile

  explicit Columns(Index capacity = 0, Index length = 0)
      : length(length), values_(checked_product(round_up(capacity, kWidth), length)) {}

  void set(Rows<T> rows, int threads = 1);
  Matrix<T> tile(Index first_row) const { return {values_ + first_row * length, kWidth}; }

  Index count = 0, length;

 private:
  Buffer<T> values_;
};

// dot_rows, for a b that serves many times.
template <class T>
void dot_columns(Rows<T> a, const Columns<T>& b, Matrix<T> out, int threads,
                 Into into = Into::kReplace);

// What the two take, in units of their multiply-adds alone. On a Zen 3, transposing a value costs
// as much as 7 of those.
constexpr double kTransposingCost = 7;
template <class T>
double cost_of_dot_rows(Index rows, Index columns, Index length);
template <class T>
double cost_of_dot_columns(Index columns);

// A matrix of coefficients in either orientation.
template <class T>
struct Coefficients {
  const T* data;
  Index rows, row_stride, column_stride;

  Coefficients from(Index row, Index column) const {
    return {data + row * row_stride + column * column_stride, rows - row, row_stride,
            column_stride};
  }
};
template <class T>
Coefficients<std::remove_const_t<T>> as_is(Matrix<T> matrix, Index rows) {
  return {matrix.data, rows, matrix.stride, 1};
}
template <class T>
Coefficients<std::remove_const_t<T>> transposed(Matrix<T> matrix, Index columns) {
  return {matrix.data, columns, 1, matrix.stride};
}

// out[i] = the sum over j of a[i][j] * b[j]
template <class T>
void combine_rows(Coefficients<T> a, Rows<T> b, Index length, Matrix<T> out, int threads,
                  Into into = Into::kReplace);

// The same with no blocking, for a b that fits the first-level cache.
template <class T>
void combine_few_rows(Coefficients<T> a, Rows<T> b, Index length, Matrix<T> out,
                      Into into = Into::kReplace);

// The sum of several such products, whose operands lie evenly spaced: a convolution's taps.
struct Shifts {
  Index count = 1, of_a = 0, of_b = 0;
};
template <class T>
void combine_shifted_rows(Coefficients<T> a, Rows<T> b, Shifts shifts, Index length, Matrix<T> out,
                          Into into);

// combine_few_rows where each float holds a pair of bfloat16 values. See bfloat16.h.
void combine_paired_rows(Coefficients<float> a, Rows<float> b, Index length, Matrix<float> out,
                         Into into);

}  // namespace railkern
