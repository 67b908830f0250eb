// Each measure as a term for reduce_pairs, and two more functions. value() turns a pair's sums into
// the measure, and gives its slope along each sum. pull() takes such slopes to a sample of row a.
#pragma once

#include "band_synchrony/planes.h"

namespace railkern {

// Rows by Columns is a tile for 16 registers. More registers widen it.
template <class T, Form form, int Sums, int Rows, int Columns>
struct Term {
  using V = Vec<T>;
  static constexpr Form kForm = form;
  static constexpr int kSums = Sums, kPlanes = planes_of(form), kRows = Rows;
  static constexpr int columns(int) { return Columns * kRegisters / 16; }
  Index pitch, length;

  Sample<V> load(const T* row, auto v) const {
    if (kPlanes == 2) return {held(v(row)), held(v(row + pitch))};
    return {v(row), v(row + pitch), v(row + 2 * pitch), v(row + 3 * pitch)};
  }
};

// |mean s|, which on phasors is the phase-locking value. By Gauss's trick, s takes three products.
template <class T, Form form>
struct Coherence : Term<T, form, 3, 3, 1> {
  void add(auto* sums, auto a, auto b) const {
    sums[0] += a.re * b.re, sums[1] += a.im * b.im, sums[2] += (a.re + a.im) * (b.re - b.im);
  }
  auto value(const auto* sums, auto* slopes) const {
    const auto re = sums[0] + sums[1], im = sums[2] - sums[0] + sums[1];
    const auto inverse =
        inverse_sqrt(re * re + im * im) / T(form == Form::kScaled ? 1 : this->length);
    slopes[0] = inverse * re, slopes[1] = inverse * im;
    return slopes[0] * re + slopes[1] * im;
  }
  void pull(auto& d, auto, auto b, const T* slopes) const {
    d.re = d.re + slopes[0] * b.re - slopes[1] * b.im;
    d.im = d.im + slopes[0] * b.im + slopes[1] * b.re;
  }
};

template <class T>
struct ImaginaryCoherence : Term<T, Form::kScaled, 1, 4, 2> {
  void add(auto* sums, auto a, auto b) const { *sums = *sums + a.im * b.re - a.re * b.im; }
  auto value(const auto* sums, auto* slopes) const {
    *slopes = signed_as(*sums, splat<T>(1));
    return abs(*sums);
  }
  void pull(auto& d, auto, auto b, const T* slopes) const { d.pull_lead(*slopes, b); }
};

// Copies of one signal lead each other by rounding alone, and score 0. Unweighted, it has no slope,
// and is never pulled.
template <class T, bool Weighted>
struct PhaseLag : Term<T, Form::kScaled, 2, 2, 2> {
  void add(auto* sums, auto a, auto b) const {
    const auto lead = a.lead(b), huge = lead * std::numeric_limits<T>::max();
    sums[0] += Weighted ? lead : min(max(huge, splat<T>(-1)), splat<T>(1));
    sums[1] += abs(lead);
  }
  auto value(const auto* sums, auto* slopes) const {
    const Vec<T> whole = Weighted ? sums[1] : splat(T(this->length));
    const Vec<T> inverse = sums[1] <= kRounding<T> ? Vec<T>{} : 1 / whole;
    slopes[0] = signed_as(sums[0], inverse), slopes[1] = -abs(sums[0]) * inverse * inverse;
    return abs(sums[0]) * inverse;
  }
  void pull(auto& d, auto a, auto b, const T* slopes) const {
    d.pull_lead(slopes[0] + signed_as(a.lead(b), splat(slopes[1])), b);
  }
};

template <class T>
struct PhaseMatch : Term<T, Form::kPhasors, 1, 4, 2> {
  void add(auto* sums, auto a, auto b) const { *sums += abs(a.lead(b)); }
  auto value(const auto* sums, auto* slopes) const {
    *slopes = splat(T(-1) / this->length);
    return 1 + *slopes * *sums;
  }
  void pull(auto& d, auto a, auto b, const T* slopes) const {
    d.pull_lead(signed_as(a.lead(b), splat(*slopes), kKink<T>), b);
  }
};

template <class T>
struct EnvelopeMatch : Term<T, Form::kEnvelopes, 1, 4, 3> {
  void add(auto* sums, auto a, auto b) const { *sums += a.shape * b.shape; }
  auto value(const auto* sums, auto* slopes) const { return *slopes = splat<T>(1), *sums; }
  void pull(auto& d, auto, auto b, const T* slopes) const { d.shape += *slopes * b.shape; }
};

// The part of a at right angles to b is correlated with b's envelope, and then the other way round.
// Each way sums that part, its square and its product.
template <class T>
struct OrthogonalEnvelope : Term<T, Form::kEnvelopes, 6, 1, 2> {
  void add(auto* sums, auto a, auto b) const {
    const auto sine = abs(a.lead(b)), of_a = sine * a.size, of_b = sine * b.size;
    sums[0] += of_a, sums[1] += of_a * of_a, sums[2] += of_a * b.shape;
    sums[3] += of_b, sums[4] += of_b * of_b, sums[5] += of_b * a.shape;
  }
  auto value(const auto* sums, auto* slopes) const {
    return one_way(sums, slopes) + one_way(sums + 3, slopes + 3);
  }
  Vec<T> one_way(const Vec<T>* sums, Vec<T>* slopes) const {
    const Vec<T> mean = sums[0] / T(this->length), variation = sums[1] - mean * sums[0];
    const auto flat = variation <= kRounding<T> * (sums[1] + kRounding<T>);
    const Vec<T> inverse = flat ? Vec<T>{} : inverse_sqrt(variation);
    const Vec<T> half = abs(sums[2]) * inverse / 2, fall = half * inverse * inverse;
    slopes[0] = fall * mean, slopes[1] = -fall / 2, slopes[2] = signed_as(sums[2], inverse / 2);
    return half;
  }
  void pull(auto& d, auto a, auto b, const T* slopes) const {
    const auto lead = a.lead(b), of_a = abs(lead) * a.size, of_b = abs(lead) * b.size;
    const auto d_of_a = slopes[0] + 2 * slopes[1] * of_a + slopes[2] * b.shape;
    const auto d_of_b = slopes[3] + 2 * slopes[4] * of_b + slopes[5] * a.shape;
    d.size += d_of_a * abs(lead), d.shape += slopes[5] * of_b;
    d.pull_lead(signed_as(lead, d_of_a * a.size + d_of_b * b.size), b);
  }
};

// Calls body(term, share) for each term of the measure.
template <class T>
void each_term(const Coupling& measure, Index pitch, Index length, auto body) {
  const auto take = [&]<class Kind>(Kind term, double share = 1) {
    term.pitch = pitch, term.length = length;
    if (share > 0) body(term, T(share));
  };
  if (measure.name == "plv") return take(Coherence<T, Form::kPhasors>{});
  if (measure.name == "pli") return take(PhaseLag<T, false>{});
  if (measure.name == "wpli") return take(PhaseLag<T, true>{});
  if (measure.name == "coherence") return take(Coherence<T, Form::kScaled>{});
  if (measure.name == "imaginary_coherence") return take(ImaginaryCoherence<T>{});
  if (measure.name == "orthogonal_envelope") return take(OrthogonalEnvelope<T>{});
  take(PhaseMatch<T>{}, 1 - measure.weight);
  take(EnvelopeMatch<T>{}, measure.weight);
}

}  // namespace railkern
