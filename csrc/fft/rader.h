// A large prime radix, by Rader's method. Its nonzero indices are the powers of one of them, and in
// that order the transform is a cyclic correlation. Cosines and sines share one real correlation,
// since the first repeat after half the cycle and the second change sign.
#pragma once

#include "fft/butterflies.h"
#include "fft/lane_fft.h"

namespace railkern {

// The cheaper length for a cyclic convolution: its own, or a smooth one that needs no wrapping.
inline Index convolution_length(Index cycle) {
  const Index padded = 4 * next_smooth(ceil_div(2 * cycle - 1, 4));
  return lane_cost(cycle) * cycle <= lane_cost(padded) * padded ? cycle : padded;
}

template <class T>
class Rader {
 public:
  using V = Vec<T>;
  using Z = Complex<V>;

  explicit Rader(int prime)
      : prime(prime), half_(prime / 2), length_(convolution_length(prime - 1)), fft_(length_) {
    const std::vector<int> cycle = powers_of_a_generator(prime);
    for (Index n = 0; n < half_; ++n) {
      const bool mirrored = cycle[n] > half_;
      order_.push_back({mirrored ? prime - cycle[n] : cycle[n], mirrored ? T(-1) : T(1)});
    }
    Buffer<V> kernel(length_);
    const Buffer<Z> spectrum(length_ / 2 + 1);
    kernel.fill(V{});
    for (Index i = 0; i < std::min(length_, 4 * half_ - 1); ++i) {
      const auto root = root_of_unity<double>(cycle[i % (2 * half_)], prime);
      kernel[i] = splat(T((root.re + root.im) / (4 * length_)));
    }
    fft_.forward(kernel, spectrum);
    for (Index k = 0; k <= length_ / 2; ++k)
      kernel_.push_back({spectrum[k].re[0], spectrum[k].im[0]});
  }

  // As odd_sums.
  template <class Emit>
  RAILKERN_INLINE V sums(V base, const Z* folded, Emit emit) const {
    const Buffer<V> cycle(length_);
    const V total = correlate(folded, cycle);
    for (Index m = 0; m < half_; ++m) {
      const V a = cycle[m], b = cycle[m + half_];
      emit(order_[m].index, Z{base + (a + b), order_[m].sign * (a - b)});
    }
    return base + total;
  }

  const int prime;

 private:
  static std::vector<int> powers_of_a_generator(int prime) {
    for (Index candidate = 2;; ++candidate) {
      std::vector<int> powers{1};
      for (Index n = candidate; n != 1; n = n * candidate % prime) powers.push_back(int(n));
      if (std::ssize(powers) == prime - 1) return powers;
    }
  }

  // Returns the sum of folded[j].re.
  __attribute__((noinline)) V correlate(const Z* folded, V* cycle) const {
    for (Index n = 0; n < half_; ++n) {
      const Z z = folded[order_[n].index - 1];
      cycle[n] = z.re + order_[n].sign * z.im;
      cycle[n + half_] = z.re - order_[n].sign * z.im;
    }
    std::fill(cycle + 2 * half_, cycle + length_, V{});
    const Buffer<Z> room(length_ / 2 + 1);
    Z* const spectrum = room;
    fft_.forward(cycle, spectrum);
    const V total = T(0.5) * spectrum[0].re;
    const Complex<T>* const kernel = kernel_.data();
    for (Index k = 0, bins = length_ / 2 + 1; k < bins; ++k) {
      spectrum[k] = Z{spectrum[k].re, -spectrum[k].im} * kernel[k];
    }
    fft_.inverse(spectrum, cycle);
    return total;
  }

  struct Place {
    int index;  // from 1 to half
    T sign;     // of the sine there
  };

  const Index half_, length_;
  const RealLaneFft<T> fft_;
  std::vector<Place> order_;
  std::vector<Complex<T>> kernel_;
};

template <class T>
struct LargePrime {
  const Rader<T>& rader;
  operator int() const { return rader.prime; }
};

template <class X, class T>
struct Room<X, LargePrime<T>> : Buffer<X> {
  explicit Room(LargePrime<T> radix) : Buffer<X>(radix.rader.prime) {}
};

template <class V, class T, class Emit>
RAILKERN_INLINE V odd_sums(LargePrime<T> radix, const auto*, V base, const Complex<V>* folded,
                           Emit emit) {
  return radix.rader.sums(base, folded, emit);
}

}  // namespace railkern
