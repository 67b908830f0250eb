// The sums over time behind each measure, as terms for reduce_pairs. With unit phasors,
// sin(p_i - p_j) = s_i c_j - c_i s_j, so no arctangent is needed.
#pragma once

#include "core/pairs.h"

namespace railkern {

// The envelopes' product, if wanted, less |sin(p_i - p_j)|.
template <class T, bool WithEnvelope>
struct PhaseGap {
  static constexpr int kSums = 1, kPlanes = 2 + WithEnvelope;
  static constexpr int kRows = 4, kColumns = kRegisters == 32 ? 4 : WithEnvelope ? 1 : 2;
  struct Sample {
    Vec<T> envelope, cos, sin;
  };
  Index pitch;

  Sample load(const T* row, auto v) const {
    const T* cos = WithEnvelope ? row + pitch : row;
    return {v(row), v(cos), v(cos + pitch)};
  }
  void add(Vec<T>* sums, const Sample& a, const Sample& b) const {
    if (WithEnvelope) *sums += a.envelope * b.envelope;
    *sums -= abs(a.sin * b.cos - a.cos * b.sin);
  }
};

// cos(p_i - p_j) and sin(p_i - p_j)
template <class T>
struct PhaseLocking {
  static constexpr int kSums = 2, kPlanes = 2;
  static constexpr int kRows = kRegisters == 32 ? 4 : 2, kColumns = 2;
  struct Sample {
    Vec<T> cos, sin;
  };
  Index pitch;

  Sample load(const T* row, auto v) const { return {v(row), v(row + pitch)}; }
  void add(Vec<T>* sums, const Sample& a, const Sample& b) const {
    sums[0] = sums[0] + a.cos * b.cos + a.sin * b.sin;
    sums[1] = sums[1] + a.sin * b.cos - a.cos * b.sin;
  }
};

}  // namespace railkern
