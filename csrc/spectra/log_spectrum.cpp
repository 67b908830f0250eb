#include "core/elementary.h"
#include "fft/fft.h"
#include "fft/plan_cache.h"
#include "kernels.h"

namespace railkern {
namespace {

template <class T>
class LogSpectrum {
 public:
  using V = Vec<T>;

  static FftJob job(Signals<T> in) { return {in.length, in.rows, Access::kSeldom}; }

  LogSpectrum(Signals<T> in, Tapering settings)
      : in_(in),
        floor_(settings.floor),
        tapers_(cached_plan<Tapers<T>>(in.length, settings.tapers)),
        fft_(RealFft<T>::make(job(in))),
        bins_(fft_->bins),
        power_(fft_->batch, bins_) {}

  void forward(Index first, Index rows, T* out) {
    measure(first, rows);
    const Index next_batch = rows * in_.length * sizeof(T);
    // In two short loops, many more of these long chains overlap than in one.
    for (Index r = 0; r < rows; ++r) {
      const T *x = in_.x + (first + r) * in_.length, size = sizes_[r], floor = floor_;
      T *const floored = power_[r], *const to = out + (first + r) * bins_;
      each_vector<T>(bins_, [=](auto v) {
        prefetch(x, next_batch + 2 * v.at * sizeof(T));
        prefetch(to + v.at, next_batch / 2);
        store(floored + v.at, max(splat(kLeast), size * sqrt(v(floored)) + floor));
      });
      // The product keeps a NaN.
      each_vector<T>(bins_, [=](auto v) { v.set(to, log(v(floored)) + 0 * v(floored)); });
    }
  }

  void backward(Index first, Index rows, const T* d_out, T* d_x) {
    RealFft<T>& fft = *fft_;
    const Index length = in_.length;
    measure(first, rows);
    // The power becomes the factor from each taper's spectrum to its gradient. The inverse counts
    // every bin for its conjugate too, but for those that have none.
    const T per_taper = 1 / std::sqrt(T(tapers_->count));
    for (Index r = 0; r < rows; ++r) {
      T* const factor = power_[r];
      each_vector<T>(bins_, [&](auto v) {
        const V root = sqrt(v(factor)), floored = sizes_[r] * root + floor_;
        const V slope = v(d_out + (first + r) * bins_) * (per_taper / 2) / (root * floored);
        v.set(factor, root == 0 || floored < kLeast ? V{} : slope);
      });
      factor[0] *= 2;
      if (length % 2 == 0) factor[bins_ - 1] *= 2;
    }
    for (Index k = 0; k < tapers_->count; ++k) {
      fft.forward_tapered(batch_, *tapers_, k, gains_, levels_);
      for (Index r = 0; r < rows; ++r) {
        each_vector<T>(bins_, [&](auto v) {
          v.set(fft.re[r], v(fft.re[r]) * v(power_[r]));
          v.set(fft.im[r], v(fft.im[r]) * v(power_[r]));
        });
      }
      fft.inverse(rows);
      for (Index r = 0; r < rows; ++r) {
        each_vector<T>(length, [&, to = d_x + (first + r) * length](auto v) {
          v.set(to, (k ? v(to) : V{}) + v(tapers_->samples[k].data()) * v(fft.signal[r]));
        });
      }
    }
  }

 private:
  static constexpr T kLeast = std::numeric_limits<T>::min();

  // A bin's amplitude is then sizes_[r] * sqrt(power_[r]), and no square can overflow.
  void measure(Index first, Index rows) {
    batch_ = {{in_.x + first * in_.length, in_.length}, rows, in_.length};
    batch_.centre();
    for (Index r = 0; r < rows; ++r) {
      const Centring<T> centring = batch_.centring[r];
      const T size = std::max(centring.size, std::abs(centring.mean));
      gains_[r] = centring.size / size;
      levels_[r] = centring.mean / size;
      sizes_[r] = size / std::sqrt(T(tapers_->count));
    }
    fft_->tapered_power(batch_, *tapers_, gains_, levels_, power_);
  }

  const Signals<T> in_;
  const T floor_;
  const std::shared_ptr<const Tapers<T>> tapers_;
  const std::unique_ptr<RealFft<T>> fft_;
  const Index bins_;
  const Grid<T> power_;
  Batch<T> batch_;
  T gains_[kLanes<T>], levels_[kLanes<T>], sizes_[kLanes<T>];
};

}  // namespace

template <class T>
void log_spectrum(Signals<T> in, Tapering settings, T* out, int threads) {
  const auto run = [=](auto& each, Index first, Index rows) { each.forward(first, rows, out); };
  each_fft_batch<LogSpectrum<T>>(in, threads, run, settings);
}

template <class T>
void log_spectrum_backward(Signals<T> in, Tapering settings, const T* d_out, T* d_x, int threads) {
  const auto run = [=](auto& each, Index first, Index rows) {
    each.backward(first, rows, d_out, d_x);
  };
  each_fft_batch<LogSpectrum<T>>(in, threads, run, settings);
}

template void log_spectrum(Signals<float>, Tapering, float*, int);
template void log_spectrum(Signals<double>, Tapering, double*, int);
template void log_spectrum_backward(Signals<float>, Tapering, const float*, float*, int);
template void log_spectrum_backward(Signals<double>, Tapering, const double*, double*, int);

}  // namespace railkern
