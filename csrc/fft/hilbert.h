// The Hilbert transform of a batch of rows. It is a circular convolution, so an awkward length
// needs only padding, which costs less than transforming that length would.
#pragma once

#include "core/centre.h"
#include "fft/complex.h"
#include "fft/fft.h"
#include "fft/plan_cache.h"

namespace railkern {

template <class T>
class Hilbert {
 public:
  static Index batch_size(Index length, Index rows) {
    return RealFft<T>::batch_size(job(length, rows));
  }

  Hilbert(Index length, Index rows)
      : length_(length),
        fft_(RealFft<T>::make(job(length, rows))),
        plan_(cached_plan<Plan>(length, fft_->length)) {}

  // Room for a batch. It may be the input of transform(), and holds its result.
  Matrix<T> rows() const { return fft_->signal; }

  // Transforms the centred rows of x. Times centring(r).size, they are x's own transform.
  void transform(Matrix<const T> x, Index count) {
    batch_ = {x, count, length_};
    fft_->turn(batch_.centre(), plan_->gain.data(), sums_);
  }

  Centring<T> centring(Index row) const { return batch_.centring[row]; }
  // The mean that rounding left in the centred row.
  T offset(Index row) const { return sums_[row] / length_; }

 private:
  static FftJob job(Index length, Index rows) {
    const FftJob exact{length, rows, Access::kSeldom};
    const FftJob padded{RealFft<T>::next_fast_length(2 * length - 1), rows, Access::kSeldom};
    return RealFft<T>::cost(exact) <= RealFft<T>::cost(padded) ? exact : padded;
  }

  // Each bin is multiplied by -i gain, which includes the inverse's normalisation.
  struct Plan {
    std::vector<T> gain;

    Plan(Index length, Index padded) : gain(padded / 2 + 1) {
      if (padded == length) {
        for (Index k = 1; 2 * k < length; ++k) gain[k] = T(1) / length;
        return;
      }
      const auto fft = RealFft<T>::make({padded, 1});
      T* const lags = fft->signal[0];
      std::fill_n(lags, padded, 0);
      for (Index lag = 1; lag < length; ++lag) {
        lags[lag] = T(impulse_response(lag, length) / padded);
        lags[padded - lag] = -lags[lag];
      }
      fft->forward({fft->signal, 1, padded});
      for (Index k = 0; k < fft->bins; ++k) gain[k] = -fft->im[0][k];
    }

    static double impulse_response(Index lag, Index length) {
      if (2 * lag > length) return -impulse_response(length - lag, length);
      const double angle = std::numbers::pi * lag / length;
      if (length % 2 == 0) return lag % 2 ? 2 / std::tan(angle) / length : 0;
      return (lag % 2 ? 1 / std::tan(angle / 2) : -std::tan(angle / 2)) / length;
    }
  };

  const Index length_;
  const std::unique_ptr<RealFft<T>> fft_;
  const std::shared_ptr<const Plan> plan_;
  Batch<T> batch_;
  T sums_[kLanes<T>];
};

// Calls body(hilbert, first row, rows) on each batch, by the route that suits `usual_rows`.
template <class T, class Body>
void each_hilbert_batch(Index length, Index rows, Index usual_rows, int threads, Body body) {
  const auto make = [=] { return Hilbert<T>(length, usual_rows); };
  each_batch(rows, length, Hilbert<T>::batch_size(length, usual_rows), threads, make, body);
}

}  // namespace railkern
