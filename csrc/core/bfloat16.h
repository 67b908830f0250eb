// Floats rounded to bfloat16 and stored two to a word, as combine_paired_rows takes them.
#pragma once

#include "core/loops.h"
#include "core/memory.h"

namespace railkern {

template <class T>
constexpr bool kMayRound = std::is_same_v<T, float> && kVectorBytes == 64;

// In place, in a Grid: row i becomes rows 2 i and 2 i + 1, paired. A missing one is 0.
inline void pair_rows(Matrix<float> grid, Index rows, Index columns) {
  using V = Vec<float>;
  for (Index r = 0; r < rows; r += 2) {
    for (Index at = 0; at < columns; at += kLanes<float>) {
      const V low = load(grid[r] + at), high = r + 1 < rows ? load(grid[r + 1] + at) : V{};
      store(grid[r / 2] + at, to_bfloat16(interleave<0>(low, high), interleave<1>(low, high)));
    }
  }
}

// The same for columns.
inline void pair_columns(Matrix<float> grid, Index rows, Index columns) {
  constexpr Index lanes = kLanes<float>;
  for (Index r = 0; r < rows; ++r) {
    float* const row = grid[r];
    Index at = 0;
    for (; at + 2 * lanes <= columns; at += 2 * lanes)
      store(row + at / 2, to_bfloat16(load(row + at), load(row + at + lanes)));
    if (const int first = int(std::min(lanes, columns - at)); first > 0) {
      const auto rest = load_first(row + at + first, int(columns - at - first));
      store_first(row + at / 2, to_bfloat16(load_first(row + at, first), rest),
                  int(columns - at + 1) / 2);
    }
  }
}

}  // namespace railkern
