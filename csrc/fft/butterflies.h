// The short transforms that every pass of an FFT is made of.
#pragma once

#include <numbers>
#include <vector>

#include "core/memory.h"
#include "fft/complex.h"

namespace railkern {

// Past this prime, Rader's method always beats a direct butterfly: see lane_cost.
constexpr int kLargestRadix = 127;

// A radix is an int, one of these where unrolling pays, or a LargePrime.
template <int R>
using Fixed = std::integral_constant<int, R>;
template <class Radix>
constexpr bool kIsFixed = requires { Radix::value; };
template <class Radix>
constexpr int kCapacity = kLargestRadix;
template <int R>
constexpr int kCapacity<Fixed<R>> = R;

// Room for as many values as the radix.
template <class X, class Radix>
struct Room {
  RAILKERN_INLINE explicit Room(Radix) {}
  RAILKERN_INLINE operator X*() { return values; }
  X values[kCapacity<Radix>];
};

// for (i = begin; i < end(radix); ++i), unrolled only if the radix is fixed.
template <class Radix, class Body>
RAILKERN_INLINE void repeat(Radix, int begin, int end, Body body) {
  if constexpr (!kIsFixed<Radix>) {
    for (int i = begin; i < end; ++i) body(i);
  } else {
    RAILKERN_UNROLL
    for (int i = begin; i < end; ++i) body(i);
  }
}

// Outputs that a radix which is not unrolled sums at once, so that no sum waits for itself. Complex
// values have twice the sums.
template <class V>
constexpr int kSumsAtOnce = 4;
template <class V>
constexpr int kSumsAtOnce<Complex<V>> = 3;

// The roots that an odd radix multiplies by: entry (q - 1) * half + j - 1 is root j * q.
template <class T>
std::vector<Complex<T>> odd_radix_roots(int radix) {
  std::vector<Complex<T>> roots;
  for (int q = 1; q < radix / 2 + kSumsAtOnce<T>; ++q) {
    for (int j = 1; j <= radix / 2; ++j) roots.push_back(root_of_unity<T>(j * q, radix));
  }
  return roots;
}

// The core of every odd transform. For q from 1 to radix / 2 it calls
// emit(q, base + sum of cos(j q) folded[j].re, -sum of sin(j q) folded[j].im),
// and it returns base + sum of folded[j].re.
template <class V, class Radix, class Emit>
RAILKERN_INLINE V odd_sums(Radix radix, const auto* roots, V base, const Complex<V>* folded,
                           Emit emit) {
  constexpr int group = kIsFixed<Radix> ? 1 : kSumsAtOnce<V>;
  const int half = radix / 2;
  V total = base;
  repeat(radix, 0, ceil_div(half, group), [&](int n) {
    const auto* rows = roots + n * group * half;
    Complex<V> sums[group];
    repeat(Fixed<group>{}, 0, group, [&](int i) {
      sums[i] = {base + rows[i * half].re * folded[0].re, rows[i * half].im * folded[0].im};
    });
    repeat(radix, 1, half, [&](int j) {
      repeat(Fixed<group>{}, 0, group, [&](int i) {
        sums[i].re += rows[i * half + j].re * folded[j].re;
        sums[i].im += rows[i * half + j].im * folded[j].im;
      });
    });
    repeat(Fixed<group>{}, 0, group, [&](int i) {
      if (n * group + i >= half) return;
      total += folded[n * group + i].re;
      emit(n * group + i + 1, sums[i]);
    });
  });
  return total;
}

// Transforms the real values input(0), input(1), ...: returns bin 0 and emits the lower half. V may
// be Complex, whose two parts are then transformed side by side.
template <class V, class Radix, class Input, class Emit>
RAILKERN_INLINE V odd_real_dft(Radix radix, const auto* roots, Input input, Emit emit) {
  Room<Complex<V>, Radix> room(radix);
  Complex<V>* const folded = room;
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
    constexpr Complex<Scalar<V>> sixteenth{0.9238795325112867, -0.3826834323650898};
    Complex<V> even[half], odd[half];
    repeat(radix, 0, half, [&](int j) {
      even[j] = z[2 * j];
      odd[j] = z[2 * j + 1];
    });
    butterfly(Fixed<half>{}, roots, even);
    butterfly(Fixed<half>{}, roots, odd);
    repeat(radix, 0, half, [&](int q) {
      const int sixteenths = 8 * q / half;
      Complex<V> w = odd[q];
      if (sixteenths & 1) w = w * sixteenth;
      if (sixteenths & 2) w = {(w.re + w.im) * diagonal, (w.im - w.re) * diagonal};
      if (sixteenths & 4) w = {w.im, -w.re};
      z[q] = even[q] + w;
      z[q + half] = even[q] - w;
    });
  } else if constexpr (std::is_same_v<Radix, int>) {
    // Both parts share each root, whose loading would otherwise set the pace.
    z[0] = odd_real_dft<Complex<V>>(
        radix, roots, [&](int j) { return z[j]; },
        [&](int q, Complex<Complex<V>> sums) {
          const auto [even, odd] = sums;
          z[q] = {even.re - odd.im, even.im + odd.re};
          z[radix - q] = {even.re + odd.im, even.im - odd.re};
        });
  } else {
    Room<Complex<V>, Radix> room(radix);
    Complex<V>* const of_re = room;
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
