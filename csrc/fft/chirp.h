// The route for a few long rows whose length cannot be split over the lanes, by Bluestein's
// identity. With c[n] = exp(-i pi n^2 / length), X[k] = c[k] * sum over n of (x[n] c[n]) conj(c[k -
// n]): a complex convolution, done here as real transforms of its two parts.
#pragma once

#include "core/loops.h"
#include "fft/complex.h"
#include "fft/fft.h"
#include "fft/plan_cache.h"

namespace railkern {

template <class T>
class Chirp final : public RealFft<T> {
 public:
  // Only half of the bins are wanted, so 1.5 lengths hold the convolution.
  static Index padded_length(Index length) {
    return RealFft<T>::next_fast_length(length + length / 2);
  }

  Chirp(Index length, Index batch, Index rows)
      : RealFft<T>(length, batch),
        plan_(cached_plan<Plan>(length)),
        real_part_(RealFft<T>::make({padded_length(length), rows})),
        imaginary_part_(RealFft<T>::make({padded_length(length), rows})) {}

  void forward(const Batch<T>& rows) override {
    convolve<false>(
        rows.count, rows.length, this->bins,
        [&](Index r, auto v, Z chirp) {
          const Vec<T> x = rows.at(r, v);
          return Z{x * chirp.re, x * chirp.im};
        },
        [&](Index r, auto v, Z chirp, Z sum) {
          const Z bin = sum * chirp;
          v.set(this->re[r], bin.re);
          v.set(this->im[r], bin.im);
        });
  }

  // The adjoint of the above, with each bin counted for its conjugate too.
  void inverse(Index rows) override {
    for (Index r = 0; r < rows; ++r) {
      this->re[r][0] /= 2;
      if (this->length % 2 == 0) this->re[r][this->bins - 1] /= 2;
    }
    convolve<true>(
        rows, this->bins, this->length,
        [&](Index r, auto v, Z chirp) {
          return Z{v(this->re[r]), v(this->im[r])}.times_conjugate(chirp);
        },
        [&](Index r, auto v, Z chirp, Z sum) {
          v.set(this->signal[r], 2 * sum.times_conjugate(chirp).re);
        });
  }

 private:
  using Z = Complex<Vec<T>>;

  struct Table {
    std::vector<T> re, im;
    RAILKERN_INLINE Z at(auto v) const { return {v(re.data()), v(im.data())}; }
  };

  struct Plan {
    Table chirp, of_real, of_imaginary;  // c, and the spectra of the two parts of conj(c)

    explicit Plan(Index length) {
      for (Index n = 0; n < length; ++n) {
        const auto root = root_of_unity<T>(n * n, 2 * length);
        chirp.re.push_back(root.re);
        chirp.im.push_back(root.im);
      }
      const auto fft = RealFft<T>::make({padded_length(length), 1});
      const auto spectrum = [&](const std::vector<T>& part, T sign) -> Table {
        T* const lags = fft->signal[0];
        std::fill_n(lags, fft->length, 0);
        for (Index lag = 1 - length; lag <= length / 2; ++lag) {
          lags[lag < 0 ? lag + fft->length : lag] = sign * part[std::abs(lag)] / fft->length;
        }
        fft->forward({fft->signal, 1, fft->length});
        return {{fft->re[0], fft->re[0] + fft->bins}, {fft->im[0], fft->im[0] + fft->bins}};
      };
      of_real = spectrum(chirp.re, 1);
      of_imaginary = spectrum(chirp.im, -1);
    }
  };

  template <bool Adjoint, class Input, class Output>
  void convolve(Index rows, Index inputs, Index outputs, Input input, Output output) {
    const Plan& plan = *plan_;
    RealFft<T>&a = *real_part_, &b = *imaginary_part_;
    for (Index r = 0; r < rows; ++r) {
      each_vector<T>(inputs, [&](auto v) {
        const Z z = input(r, v, plan.chirp.at(v));
        v.set(a.signal[r], z.re);
        v.set(b.signal[r], z.im);
      });
    }
    a.forward({a.signal, rows, inputs});
    b.forward({b.signal, rows, inputs});
    for (Index r = 0; r < rows; ++r) {
      each_vector<T>(a.bins, [&](auto v) {
        const Z x{v(a.re[r]), v(a.im[r])}, y{v(b.re[r]), v(b.im[r])};
        Z c = plan.of_real.at(v), d = plan.of_imaginary.at(v);
        if (Adjoint) {
          c.im = -c.im;
          d.re = -d.re;
        }
        const Z real = x * c - y * d, imaginary = x * d + y * c;
        v.set(a.re[r], real.re);
        v.set(a.im[r], real.im);
        v.set(b.re[r], imaginary.re);
        v.set(b.im[r], imaginary.im);
      });
    }
    a.inverse(rows);
    b.inverse(rows);
    for (Index r = 0; r < rows; ++r) {
      each_vector<T>(outputs, [&](auto v) {
        output(r, v, plan.chirp.at(v), Z{v(a.signal[r]), v(b.signal[r])});
      });
    }
  }

  const std::shared_ptr<const Plan> plan_;
  const std::unique_ptr<RealFft<T>> real_part_, imaginary_part_;
};

}  // namespace railkern
