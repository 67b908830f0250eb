// Only the change to the spectrum is transformed back, and then added to x. What is not selected
// so stays exact, and a large offset is rounded once.
#include "core/centre.h"
#include "core/philox.h"
#include "core/weave.h"
#include "fft/fft.h"
#include "kernels.h"

namespace railkern {
namespace {

constexpr std::uint32_t kBinStream = 0, kNoiseStream = 1;

// Only float32 has draws for woven rows.
template <class T>
FftJob job_for(Signals<T> in) {
  return {in.length, in.rows, sizeof(T) == 4 ? Access::kWoven : Access::kAsRows};
}

template <class T, int Ply>
class Perturber {
 public:
  static constexpr auto job = job_for<T>;

  Perturber(Signals<T> in, Perturbation settings)
      : in_(in),
        length_(in.length),
        bins_(in.length / 2),
        threshold_(settings.threshold),
        strength_(settings.strength),
        noise_(settings.noise),
        fft_(RealFft<T>::make(job(in))),
        amplitudes_(Strands::strands(fft_->batch), bins_ * Ply),
        unwoven_(Ply == 1 ? 0 : Ply, length_),
        bin_draws_(settings.seed, kBinStream, bins_),
        noise_draws_(settings.seed, kNoiseStream, length_) {}

  void forward(Index first, Index rows, T* out) {
    const Index strands = Strands::strands(rows);
    analyse(first, rows);
    const Matrix<T> re = fft_->re.from(0, Ply), im = fft_->im.from(0, Ply),
                    amplitudes = amplitudes_, signal = fft_->signal;
    // Under strong lines few bins are selected, and the others need no draws.
    const auto keep_selected = [=, this](Index s, auto v) {
      const auto is_selected = v(amplitudes[s]) >= stats_[s].cutoff;
      v.set(re[s], is_selected ? v(re[s]) : V{});
      v.set(im[s], is_selected ? v(im[s]) : V{});
      return any_lane(is_selected);
    };
    bin_draws_.each(first, strands, keep_selected, [=, this](Index s, auto v, V draws) {
      const V a = v(amplitudes[s]);
      const V gain = a >= stats_[s].cutoff ? max(stats_[s].step * draws, -a) / a : V{};
      v.set(re[s], gain * v(re[s]));
      v.set(im[s], gain * v(im[s]));
    });
    fft_->inverse(rows);
    const T unit = T(1) / length_;
    const Matrix<T> y{out + first * length_, length_};
    const Matrix<const T> x = batch_.x;
    const Index next_batch = rows * length_ * sizeof(T);
    noise_draws_.each(first, strands, [=, this](Index s, auto v, V draws) {
      prefetch(x[s], next_batch + v.at * sizeof(T));
      prefetch(y[s], v.at * sizeof(T));
      v.set(signal[s], unit * v(signal[s]) + stats_[s].hiss * draws);
    });

    const Matrix<const T> changes = Strands::unweave(signal, rows, length_, unwoven_);
    for (Index r = 0; r < rows; ++r) {
      each_vector<T>(length_, [=, size = batch_.centring[r].size](auto v) {
        v.set(y[r], v(x[r]) + size * v(changes[r]));
      });
    }
  }

  void backward(Index first, Index rows, const T* d_out, T* d_x) {
    if (!d_fft_) d_fft_ = RealFft<T>::make(job(in_));
    const Index strands = Strands::strands(rows);
    const Matrix<const T> d_y{d_out + first * length_, length_};
    analyse(first, rows);
    Batch<T> d_batch{d_y, rows, length_};
    d_fft_->forward(d_batch.centre());
    const Matrix<T> draws = fft_->signal;  // which is free by now
    const auto keep = [=](Index s, auto v, V drawn) { v.set(draws[s], drawn); };
    bin_draws_.each(first, strands, keep);
    for (Index s = 0; s < strands; ++s) pull_back_spectrum(s, draws[s]);
    d_fft_->inverse(rows);

    noise_draws_.each(first, strands, keep);
    const Matrix<const T> noise = Strands::unweave(draws, rows, length_, unwoven_);
    T d_stds[kLanes<T>];
    for (Index r = 0; r < rows; ++r) d_stds[r] = noise_ * dot(d_y[r], noise[r], length_);

    const Matrix<const T> through_bins = Strands::unweave(d_fft_->signal, rows, length_, unwoven_);
    for (Index r = 0; r < rows; ++r) {
      const T std = stats_[r / Ply].std[r % Ply], offset = stats_[r / Ply].offset[r % Ply];
      const T slope = std == 0 ? 0 : d_stds[r] / (length_ * std);
      const T size = d_batch.centring[r].size / length_;
      T* d_row = d_x + (first + r) * length_;
      each_vector<T>(length_, [=, x = batch_.x[r], centring = batch_.centring[r]](auto v) {
        const V deviation = centring.apply(v(x)) - offset;
        v.set(d_row, v(d_y[r]) + size * v(through_bins[r]) + slope * deviation);
      });
    }
  }

 private:
  using V = Vec<T>;
  using Strands = Weave<T, Ply>;

  struct Statistics {
    V offset, std;  // of the centred samples
    V cutoff, amplitude_mean, amplitude_std;
    V step, hiss;  // the sizes of the draws
  };

  // Leaves the spectra in fft_, without bin 0, and fills amplitudes_ and stats_.
  void analyse(Index first, Index rows) {
    RealFft<T>& fft = *fft_;
    batch_ = {{in_.x + first * length_, length_}, rows, length_};
    fft.forward(batch_.centre());

    const T bins = bins_, length = length_;
    for (Index s = 0; s < Strands::strands(rows); ++s) {
      const T *re = fft.re[s] + Ply, *im = fft.im[s] + Ply;
      T* amplitude = amplitudes_[s];
      V peak{};
      const V total = Strands::sum(bins_, [&](auto v) {
        const V a = sqrt(v(re) * v(re) + v(im) * v(im));
        v.set(amplitude, a);
        peak = max(a, peak);
        return a;
      });
      const V mean = total / bins;
      const V squares = Strands::sum(
          bins_, [=](auto v) { return (v(amplitude) - mean) * (v(amplitude) - mean); });
      // By Parseval's theorem. The last bin of an even length has no conjugate.
      const V last = length_ % 2 ? V{} : Strands::at(amplitude, bins_ - 1);
      const V std = sqrt(2 * (squares + bins * mean * mean) - last * last) / length;
      const V amplitude_std = sqrt(squares / bins);
      stats_[s] = {
          .offset = Strands::at(fft.re[s], 0) / length,
          .std = std,
          .cutoff = max(splat(std::numeric_limits<T>::min()), threshold_ * Strands::largest(peak)),
          .amplitude_mean = mean,
          .amplitude_std = amplitude_std,
          .step = strength_ * amplitude_std,
          .hiss = noise_ * std};
      clear_bin_0(fft, s);
    }
  }

  static void clear_bin_0(RealFft<T>& fft, Index s) {
    std::fill_n(fft.re[s], Ply, 0);
    std::fill_n(fft.im[s], Ply, 0);
  }

  // Turns the spectrum of d_y into that of its pull-back. A bin's change is its direction times
  // max(step, -amplitude), and step depends on every amplitude through their std.
  void pull_back_spectrum(Index s, const T* draws) {
    const Statistics stats = stats_[s];
    const T *re = fft_->re[s] + Ply, *im = fft_->im[s] + Ply, *amplitude = amplitudes_[s];
    T *d_re = d_fft_->re[s] + Ply, *d_im = d_fft_->im[s] + Ply;
    // Every bin but the last of an even length stands for its conjugate too.
    const auto scale_last_bin = [&](T factor) {
      for (Index i = (bins_ - 1) * Ply; length_ % 2 == 0 && i < bins_ * Ply; ++i) {
        d_re[i] *= factor;
        d_im[i] = 0;
      }
    };

    scale_last_bin(0.5);
    const V d_step = Strands::sum(bins_, [=](auto v) {
      const V a = v(amplitude), zero{}, inverse = a >= stats.cutoff ? 1 / a : zero;
      const V cos = v(re) * inverse, sin = v(im) * inverse, step = stats.step * v(draws);
      const V outward = cos * v(d_re) + sin * v(d_im);
      const V gain = max(step, -a) * inverse, kept = step < -a ? zero : outward;
      v.set(d_re, gain * (v(d_re) - kept * cos));
      v.set(d_im, gain * (v(d_im) - kept * sin));
      return kept * v(draws);
    });
    const V slope =
        stats.amplitude_std == 0 ? V{} : strength_ * d_step / (T(bins_) * stats.amplitude_std);
    each_vector<T>(bins_ * Ply, [=](auto v) {
      const V a = v(amplitude);
      const V gain = a > 0 ? slope * (a - stats.amplitude_mean) / a : V{};
      v.add(d_re, gain * v(re));
      v.add(d_im, gain * v(im));
    });
    scale_last_bin(2);
    clear_bin_0(*d_fft_, s);
  }

  const Signals<T> in_;
  const Index length_, bins_;
  const T threshold_, strength_, noise_;
  std::unique_ptr<RealFft<T>> fft_, d_fft_;
  Grid<T> amplitudes_, unwoven_;
  NormalDraws<T, Ply> bin_draws_, noise_draws_;
  Batch<T> batch_;
  Statistics stats_[kLanes<T> / Ply];
};

template <class T>
void each_perturbed_batch(Signals<T> in, Perturbation settings, int threads, auto body) {
  if constexpr (sizeof(T) == 4) {
    if (RealFft<T>::is_woven(job_for(in))) {
      return each_fft_batch<Perturber<T, kLanes<T>>>(in, threads, body, settings);
    }
  }
  each_fft_batch<Perturber<T, 1>>(in, threads, body, settings);
}

}  // namespace

template <class T>
void sensor_perturb(Signals<T> in, Perturbation settings, T* out, int threads) {
  if (in.length == 1) return void(std::copy_n(in.x, in.rows, out));
  const auto run = [=](auto& each, Index first, Index rows) { each.forward(first, rows, out); };
  each_perturbed_batch(in, settings, threads, run);
}

template <class T>
void sensor_perturb_backward(Signals<T> in, Perturbation settings, const T* d_out, T* d_x,
                             int threads) {
  if (in.length == 1) return void(std::copy_n(d_out, in.rows, d_x));
  const auto run = [=](auto& each, Index first, Index rows) {
    each.backward(first, rows, d_out, d_x);
  };
  each_perturbed_batch(in, settings, threads, run);
}

template void sensor_perturb(Signals<float>, Perturbation, float*, int);
template void sensor_perturb(Signals<double>, Perturbation, double*, int);
template void sensor_perturb_backward(Signals<float>, Perturbation, const float*, float*, int);
template void sensor_perturb_backward(Signals<double>, Perturbation, const double*, double*, int);

}  // namespace railkern
