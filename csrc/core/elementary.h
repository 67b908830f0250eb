// exp, log and sincos on vectors, to within a few roundings, from their series.
#pragma once

#include <array>
#include <limits>
#include <numbers>

#include "core/simd.h"

namespace railkern {
namespace detail {

template <class T>
constexpr int kMantissaBits = std::numeric_limits<T>::digits - 1;

// Adding this rounds to an integer, which then sits in the low bits of the sum.
template <class T>
constexpr T kRounder = T(3) * T(1ull << (kMantissaBits<T> - 1));

constexpr double inverse_factorial(int n) { return n < 2 ? 1 : inverse_factorial(n - 1) / n; }

// The coefficient of x^n in cos(pi x) + sin(pi x).
constexpr double of_half_turns(int n) {
  return n == 0 ? 1 : of_half_turns(n - 1) * std::numbers::pi / (n % 2 ? n : -n);
}

// The sum of Coefficient(n) x^n, to as many terms as float or double needs.
template <int FloatTerms, int DoubleTerms, auto Coefficient, class V>
RAILKERN_INLINE V series(V x) {
  using T = Scalar<V>;
  constexpr int terms = sizeof(T) == 4 ? FloatTerms : DoubleTerms;
  constexpr auto coefficients = [] {
    std::array<T, terms> values{};
    for (int n = 0; n < terms; ++n) values[n] = T(Coefficient(n));
    return values;
  }();
  V total = splat(coefficients[terms - 1]);
  RAILKERN_UNROLL
  for (int n = terms - 2; n >= 0; --n) total = total * x + coefficients[n];
  return total;
}

}  // namespace detail

// Results too small to multiply without going subnormal are 0; those too large saturate.
template <class V>
RAILKERN_INLINE V exp(V x) {
  using T = Scalar<V>;
  constexpr T limit = sizeof(T) == 4 ? 70 : 650;
  constexpr T ln2_high = 0.693145751953125, ln2_low = 1.4286068203094173e-6;
  const V bounded = min(splat(limit), max(splat(-limit), x));
  const V shifted = bounded * std::numbers::log2e_v<T> + detail::kRounder<T>;
  const V n = shifted - detail::kRounder<T>;
  const V rest = bounded - n * ln2_high - n * ln2_low;
  const V power = V((Bits<V>(shifted) << detail::kMantissaBits<T>)+Bits<V>(splat<T>(1)));
  return x < -limit ? V{} : power * detail::series<8, 14, detail::inverse_factorial>(rest);
}

// For positive, normal x.
template <class V>
RAILKERN_INLINE V log(V x) {
  using T = Scalar<V>;
  constexpr int shift = detail::kMantissaBits<T>;
  constexpr T bias = std::numeric_limits<T>::max_exponent - 1;
  // x = m 2^e, with m from sqrt(1/2) to sqrt(2).
  const auto one = Bits<V>(splat<T>(1)), low = Bits<V>(splat(std::numbers::sqrt2_v<T> / 2));
  const auto biased = (Bits<V>(x) + (one - low)) >> shift;
  const V m = V(Bits<V>(x) - (biased << shift) + one);
  const V e = V(biased + Bits<V>(splat(detail::kRounder<T>))) - (detail::kRounder<T> + bias);
  const V s = (m - 1) / (m + 1);
  const V atanh = detail::series<5, 11, [](int n) { return 2.0 / (2 * n + 1); }>(s * s);
  return e * std::numbers::ln2_v<T> + s * atanh;
}

// radius times the cosine and the sine of an angle given in half turns.
template <class V>
RAILKERN_INLINE std::array<V, 2> polar(V radius, V half_turns) {
  using T = Scalar<V>;
  const V shifted = half_turns + detail::kRounder<T>;
  const V rest = half_turns - (shifted - detail::kRounder<T>), square = rest * rest;
  radius = V(Bits<V>(radius) ^ (Bits<V>(shifted) << (8 * sizeof(T) - 1)));
  const V cos = detail::series<7, 11, [](int n) { return detail::of_half_turns(2 * n); }>(square);
  const V sin =
      detail::series<6, 11, [](int n) { return detail::of_half_turns(2 * n + 1); }>(square);
  return {radius * cos, radius * rest * sin};
}

}  // namespace railkern
