// Removes a row's mean and size, so that neither costs digits or overflows a square.
#pragma once

#include <limits>

#include "core/loops.h"
#include "core/memory.h"

namespace railkern {

// Describes x = mean + size * (centred row).
template <class T>
struct Centring {
  T mean, size;

  // Exactly 0 for a constant row. The mean's own rounding leaves a small offset.
  Vec<T> apply(Vec<T> x) const { return (x - mean) * (1 / size); }
};

template <class T>
RAILKERN_INLINE Centring<T> measure_row(const T* x, Index length) {
  const T first = x[0];
  Vec<T> reach = splat(std::numeric_limits<T>::min());
  const T total = sum<T>(length, [&](auto v) {
    const Vec<T> offset = v.masked(v(x) - first);
    reach = max(abs(offset), reach);
    return offset;
  });
  // A power of two, so that scaling is exact.
  const auto exponent = std::bit_cast<Unsigned<T>>(std::numeric_limits<T>::infinity());
  const T size = std::bit_cast<T>(std::bit_cast<Unsigned<T>>(max_lanes(reach)) & exponent);
  return {first + total / length, size};
}

// Centres `count` rows at a time, because one row's chain of reductions leaves the core idle.
template <class T>
void centre_rows(Matrix<const T> x, Index count, Index length, Matrix<T> out, Centring<T>* found) {
  for (Index r = 0; r < count; ++r) found[r] = measure_row(x[r], length);
  for (Index r = 0; r < count; ++r) {
    const Centring<T> centring = found[r];
    each_vector<T>(length, [&](auto v) { v.set(out[r], centring.apply(v(x[r]))); });
  }
}

}  // namespace railkern
