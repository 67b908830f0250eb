// Short convolutions with fewer multiplications. A tile of outputs is
//   from_products * ((of_inputs * window) . (of_taps * taps)),
// and over channels each of those products is a matrix product.
#pragma once

#include <vector>

#include "core/matmul.h"
#include "layers/layers.h"

namespace railkern {

template <class T>
struct Scheme {
  Index products, window, tile;
  std::vector<T> of_inputs, of_taps,
      from_products;  // (products, window), (products, taps), (tile, products)
};

template <class T>
Scheme<T> scheme_for(const Convolution& shape, bool rounded) {
  // clang-format off
  if (shape.taps == 1) return {1, 1, 1, {1}, {1}, {1}};
  if (shape.taps == 2) {
    return {3, 3, 2,
            {1, -1, 0,   0, 1, 0,   0, -1, 1},
            {1, 0,   1, 1,   0, 1},
            {1, 1, 0,   0, 1, 1}};
  }
  if (shape.stride == 2) {  // the outer taps as above, and the middle one directly
    return {5, 5, 2,
            {1, 0, -1, 0, 0,   0, 0, 1, 0, 0,   0, 0, -1, 0, 1,   0, 1, 0, 0, 0,   0, 0, 0, 1, 0},
            {1, 0, 0,   1, 0, 1,   0, 0, 1,   0, 1, 0,   0, 1, 0},
            {1, 1, 0, 1, 0,   0, 1, 1, 0, 1}};
  }
  if (rounded) {  // the larger tile below would amplify bfloat16's rounding too much
    return {4, 4, 2,
            {1, 0, -1, 0,   0, 1, 1, 0,   0, -1, 1, 0,   0, 1, 0, -1},
            {1, 0, 0,   0.5, 0.5, 0.5,   0.5, -0.5, 0.5,   0, 0, 1},
            {1, 1, 1, 0,   0, 1, -1, -1}};
  }
  constexpr T sixth = T(1) / 6;
  return {6, 6, 4,
          {4, 0, -5, 0, 1, 0,    0, -4, -4, 1, 1, 0,   0, 4, -4, -1, 1, 0,
           0, -2, -1, 2, 1, 0,   0, 2, -1, -2, 1, 0,   0, 4, 0, -5, 0, 1},
          {0.25, 0, 0,                    -sixth, -sixth, -sixth,          -sixth, sixth, -sixth,
           sixth / 4, sixth / 2, sixth,   sixth / 4, -sixth / 2, sixth,    0, 0, 1},
          {1, 1, 1, 1, 1, 0,   0, 1, -1, 2, -2, 0,   0, 1, 1, 4, 4, 0,   0, 1, -1, 8, -8, 1}};
  // clang-format on
}

}  // namespace railkern
