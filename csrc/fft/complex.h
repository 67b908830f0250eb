#pragma once

#include <concepts>
#include <numbers>

#include "core/simd.h"

namespace railkern {

template <class V>
struct Complex {
  V re, im;

  RAILKERN_INLINE Complex operator+(Complex z) const { return {re + z.re, im + z.im}; }
  RAILKERN_INLINE Complex operator-(Complex z) const { return {re - z.re, im - z.im}; }
  RAILKERN_INLINE void operator+=(Complex z) { *this = *this + z; }
  RAILKERN_INLINE friend Complex operator*(std::floating_point auto real, Complex z) {
    return {real * z.re, real * z.im};
  }
  template <class W>
  RAILKERN_INLINE Complex operator*(Complex<W> w) const {
    return {re * w.re - im * w.im, re * w.im + im * w.re};
  }
  template <class W>
  RAILKERN_INLINE Complex times_conjugate(Complex<W> w) const {
    return {re * w.re + im * w.im, im * w.re - re * w.im};
  }
  // Swapping the parts before and after a forward transform inverts it.
  RAILKERN_INLINE Complex swapped() const { return {im, re}; }
};

// exp(-2 pi i k / n)
template <class T>
Complex<T> root_of_unity(Index k, Index n) {
  k %= n;
  const double angle = 2 * std::numbers::pi * double(2 * k > n ? k - n : k) / double(n);
  return {T(std::cos(angle)), T(-std::sin(angle))};
}

}  // namespace railkern
