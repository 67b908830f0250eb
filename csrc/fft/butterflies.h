// The short transforms that every pass of an FFT is made of.
#pragma once

#include <numbers>
#include <vector>

#include "core/simd.h"

namespace railkern {

template <class V>
struct Complex {
  V re, im;

  RAILKERN_INLINE Complex operator+(Complex z) const { return {re + z.re, im + z.im}; }
  RAILKERN_INLINE Complex operator-(Complex z) const { return {re - z.re, im - z.im}; }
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

// Past this prime a convolution beats a direct butterfly.
constexpr int kLargestRadix = 61;

// A radix is an int, or one of these where unrolling pays.
template <int R>
using Fixed = std::integral_constant<int, R>;
template <class Radix>
constexpr int kCapacity = kLargestRadix;
template <int R>
constexpr int kCapacity<Fixed<R>> = R;

template <class Body>
RAILKERN_INLINE void with_odd_radix(int radix, Body body) {
  switch (radix) {
    case 3:
      return body(Fixed<3>{});
    case 5:
      return body(Fixed<5>{});
    case 7:
      return body(Fixed<7>{});
    case 9:
      return body(Fixed<9>{});
    default:
      return body(radix);
  }
}

template <class Body>
RAILKERN_INLINE void with_radix(int radix, Body body) {
  switch (radix) {
    case 2:
      return body(Fixed<2>{});
    case 4:
      return body(Fixed<4>{});
    case 8:
      return body(Fixed<8>{});
    default:
      return with_odd_radix(radix, body);
  }
}

// for (i = begin; i < end(radix); ++i), unrolled only if the radix is fixed.
template <class Radix, class Body>
RAILKERN_INLINE void repeat(Radix, int begin, int end, Body body) {
  if constexpr (std::is_same_v<Radix, int>) {
    for (int i = begin; i < end; ++i) body(i);
  } else {
    RAILKERN_UNROLL
    for (int i = begin; i < end; ++i) body(i);
  }
}

// The roots that an odd radix multiplies by: entry (q - 1) * half + j - 1 is root j * q.
template <class T>
std::vector<Complex<T>> odd_radix_roots(int radix) {
  std::vector<Complex<T>> roots;
  for (int q = 1; q <= radix / 2; ++q) {
    for (int j = 1; j <= radix / 2; ++j) roots.push_back(root_of_unity<T>(j * q, radix));
  }
  return roots;
}

// The core of every odd transform. For q from 1 to radix / 2 it calls
// emit(q, base + sum of cos(j q) folded[j].re, -sum of sin(j q) folded[j].im),
// and it returns base + sum of folded[j].re.
template <class V, class Radix, class Emit>
RAILKERN_INLINE V odd_sums(Radix radix, const Complex<Scalar<V>>* roots, V base,
                           const Complex<V>* folded, Emit emit) {
  const int half = radix / 2;
  V total = base;
  repeat(radix, 0, half, [&](int q) {
    const auto* row = roots + q * half;
    Complex<V> sums{base + row[0].re * folded[0].re, row[0].im * folded[0].im};
    repeat(radix, 1, half, [&](int j) {
      sums.re += row[j].re * folded[j].re;
      sums.im += row[j].im * folded[j].im;
    });
    total += folded[q].re;
    emit(q + 1, sums);
  });
  return total;
}

// Transforms the real values input(0), input(1), ...: returns bin 0 and emits the lower half.
template <class V, class Radix, class Input, class Emit>
RAILKERN_INLINE V odd_real_dft(Radix radix, const Complex<Scalar<V>>* roots, Input input,
                               Emit emit) {
  Complex<V> folded[kCapacity<Radix> / 2];
  folded[0] = {V{}, V{}};
  repeat(radix, 1, radix / 2 + 1, [&](int j) {
    const V low = input(j), high = input(radix - j);
    folded[j - 1] = {low + high, low - high};
  });
  return odd_sums(radix, roots, V(input(0)), folded, emit);
}

// The forward transform of z, in place and in natural order.
template <class V, class Radix>
RAILKERN_INLINE void butterfly(Radix radix, const Complex<Scalar<V>>* roots, Complex<V>* z) {
  if constexpr (kCapacity<Radix> == 2) {
    const Complex<V> a = z[0], b = z[1];
    z[0] = a + b;
    z[1] = a - b;
  } else if constexpr (kCapacity<Radix> % 2 == 0) {
    constexpr int half = kCapacity<Radix> / 2;
    constexpr Scalar<V> diagonal = std::numbers::sqrt2 / 2;
    Complex<V> even[half], odd[half];
    repeat(radix, 0, half, [&](int j) {
      even[j] = z[2 * j];
      odd[j] = z[2 * j + 1];
    });
    butterfly(Fixed<half>{}, roots, even);
    butterfly(Fixed<half>{}, roots, odd);
    repeat(radix, 0, half, [&](int q) {
      const int eighths = 4 * q / half;
      Complex<V> w = odd[q];
      if (eighths & 1) w = {(w.re + w.im) * diagonal, (w.im - w.re) * diagonal};
      if (eighths & 2) w = {w.im, -w.re};
      z[q] = even[q] + w;
      z[q + half] = even[q] - w;
    });
  } else {
    Complex<V> of_re[kCapacity<Radix> / 2 + 1];
    z[0].re = odd_real_dft<V>(
        radix, roots, [&](int j) { return z[j].re; }, [&](int q, Complex<V> a) { of_re[q] = a; });
    z[0].im = odd_real_dft<V>(
        radix, roots, [&](int j) { return z[j].im; },
        [&](int q, Complex<V> b) {
          z[q] = {of_re[q].re - b.im, b.re + of_re[q].im};
          z[radix - q] = {of_re[q].re + b.im, b.re - of_re[q].im};
        });
  }
}

}  // namespace railkern
