// Floats rounded to bfloat16 and stored two to a word, as combine_paired_rows takes them.
#pragma once

#include "core/loops.h"

namespace railkern {

// T is float wherever these are called; being templates lets callers compile for double too.
template <class V>
RAILKERN_INLINE V pair_up(V low, V high) {
  return V(((Bits<V>(low) + 0x8000) >> 16) | ((Bits<V>(high) + 0x8000) & 0xFFFF0000));
}

// out[i] pairs low[i] with high[i], or with 0 if high is absent. `out` takes whole vectors.
template <class T>
RAILKERN_INLINE void pair_rows(const T* low, const T* high, Index length, T* out) {
  each_vector<T>(length,
                 [=](auto v) { store(out + v.at, pair_up(v(low), high ? v(high) : Vec<T>{})); });
}

// out[i] pairs row[2 i] with row[2 i + 1].
template <class T>
RAILKERN_INLINE void pair_neighbours(const T* row, Index length, T* out) {
  constexpr Index lanes = kLanes<T>;
  const auto put = [=](Index at, Vec<T> a, Vec<T> b) RAILKERN_LAMBDA {
    store(out + at / 2, pair_up(deinterleave<0>(a, b), deinterleave<1>(a, b)));
  };
  Index at = 0;
  for (; at + 2 * lanes <= length; at += 2 * lanes) put(at, load(row + at), load(row + at + lanes));
  if (const int first = int(std::min(lanes, length - at)); first > 0) {
    put(at, load_first(row + at, first), load_first(row + at + first, int(length - at - first)));
  }
}

}  // namespace railkern
