#include "core/transpose.h"

namespace railkern {

template <class T>
void transpose_matrix(Rows<T> in, Index columns, Matrix<T> out) {
  each_vector<T>(columns, [&](auto across) {
    each_vector<T>(in.count, [&](auto down) {
      transpose_square<T>(
          down.count, across.count, [&](int i) { return across(in.matrix[down.at + i]); },
          [&](int j, Vec<T> column) { down.set(out[across.at + j], column); });
    });
  });
}

template <class T>
void mirror_upper(Matrix<T> square, Index size) {
  each_vector<T>(size, [&](auto across) {
    const auto mirror = [&](auto down, auto on_diagonal) {
      transpose_square<T>(
          down.count, across.count, [&](int i) { return across(square[down.at + i]); },
          [&](int j, Vec<T> column) {
            T* row = square[across.at + j];
            down.set(row, on_diagonal ? (first_lanes<T>(j) ? column : down(row)) : column);
          });
    };
    for (Index top = 0; top < across.at; top += kLanes<T>) mirror(Whole<T>{top}, std::false_type{});
    mirror(across, std::true_type{});
  });
}

template void transpose_matrix(Rows<float>, Index, Matrix<float>);
template void transpose_matrix(Rows<double>, Index, Matrix<double>);
template void mirror_upper(Matrix<float>, Index);
template void mirror_upper(Matrix<double>, Index);

}  // namespace railkern
