// Removes a row's mean and size, so that neither costs digits or overflows a square.
#pragma once

#include <limits>

#include "core/loops.h"
#include "core/memory.h"

namespace railkern {

// Describes x = mean + size * (centred row). The default changes nothing.
template <class T>
struct Centring {
  T mean = 0, size = 1, shrink = 1;

  bool operator==(const Centring&) const = default;

  // Exactly 0 for a constant row. The mean's own rounding leaves a small offset.
  RAILKERN_INLINE Vec<T> apply(Vec<T> x) const { return (x - mean) * shrink; }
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
  return {first + total / length, size, 1 / size};
}

// Up to one row a lane, which are centred as they are read.
template <class T>
struct Batch {
  Matrix<const T> x;
  Index count, length;
  Centring<T> centring[kLanes<T>];

  Batch(Matrix<const T> x = {}, Index count = 0, Index length = 0)
      : x(x), count(count), length(length) {}

  Batch& centre() {
    for (Index r = 0; r < count; ++r) centring[r] = measure_row(x[r], length);
    return *this;
  }

  RAILKERN_INLINE Vec<T> at(Index r, auto v) const { return centring[r].apply(v(x[r])); }
};

}  // namespace railkern
