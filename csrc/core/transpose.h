#pragma once

#include "core/pairs.h"

namespace railkern {

// out[j][i] = in[i][j]
template <class T>
void transpose_matrix(Rows<T> in, Index columns, Matrix<T> out);

// Copies the upper triangle of a square onto the lower.
template <class T>
void mirror_upper(Matrix<T> square, Index size);

}  // namespace railkern
