// Lets a kernel be written once for two layouts. A strand is either one row, or a row in each lane:
// value i of row r then lies at i * Rows + r. Short rows are quicker that way, since they leave no
// vector part empty and no lanes to add up.
#pragma once

#include "core/lanes.h"

namespace railkern {

template <class T, int Rows>
struct Weave {
  static_assert(Rows == 1 || Rows == kLanes<T>);
  using V = Vec<T>;

  static Index strands(Index rows) { return ceil_div(rows, Rows); }

  // In all these vectors, each lane holds the number for its own row.
  static V at(const T* strand, Index i) {
    return Rows == 1 ? splat(strand[i]) : load(strand + i * Rows);
  }
  static V sum(Index length, auto term) {
    const V sums = sum_in_lanes<T>(length * Rows, term);
    return Rows == 1 ? splat(sum_lanes(sums)) : sums;
  }
  static V largest(V v) { return Rows == 1 ? splat(max_lanes(v)) : v; }

  // The strands as plain rows, for which it may use `room`.
  static Matrix<const T> unweave(Matrix<const T> strands, Index rows, Index length,
                                 Matrix<T> room) {
    if (Rows == 1) return strands;
    from_lanes(room, rows, length, [=](Index t) { return load(strands.data + t * Rows); });
    return room;
  }
};

}  // namespace railkern
