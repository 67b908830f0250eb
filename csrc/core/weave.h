// Lets a kernel be written once for two layouts. A strand holds Ply rows: either one, or one in
// each lane, with value i of row r at i * Ply + r. Short rows are quicker when so woven, since they
// leave no vector part empty and no lanes to add up.
#pragma once

#include "core/lanes.h"

namespace railkern {

template <class T, int Ply>
struct Weave {
  static_assert(Ply == 1 || Ply == kLanes<T>);
  using V = Vec<T>;

  static Index strands(Index rows) { return ceil_div(rows, Ply); }

  // In all these vectors, each lane holds the number for its own row.
  static V at(const T* strand, Index i) {
    return Ply == 1 ? splat(strand[i]) : load(strand + i * Ply);
  }
  static V sum(Index length, auto term) {
    const V sums = sum_in_lanes<T>(length * Ply, term);
    return Ply == 1 ? splat(sum_lanes(sums)) : sums;
  }
  static V largest(V v) { return Ply == 1 ? splat(max_lanes(v)) : v; }

  // The strands as plain rows, for which it may use `room`.
  static Matrix<const T> unweave(Matrix<const T> strands, Index rows, Index length,
                                 Matrix<T> room) {
    if (Ply == 1) return strands;
    from_lanes(room, rows, length, [=](Index t) { return load(strands.data + t * Ply); });
    return room;
  }
};

}  // namespace railkern
