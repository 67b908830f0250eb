// All four transforms of a batch of rows run while it is in cache.
#include "core/elementary.h"
#include "fft/fft.h"
#include "fft/plan_cache.h"
#include "kernels.h"

namespace railkern {
namespace {

// Shared with railkern/ops/envelope_spectrum/reference.py.
constexpr Index kSamplesPerLine = 16, kReach = 30;
constexpr double kNoiseHeight = 0.29, kTiny = 1e-20;
// Noise gives lines of about 0.23 at any length, and float32 rounds them all by about 1e-7.
constexpr double kFaintestLog = -4.5;

template <class T>
class EnvelopeLines {
 public:
  using V = Vec<T>;

  static FftJob job(Signals<T> in) { return {in.length, in.rows}; }

  explicit EnvelopeLines(Signals<T> in)
      : in_(in),
        lines_(in.length / kSamplesPerLine),
        taper_(cached_plan<Tapers<T>>(in.length, Index{1})),
        fft_(RealFft<T>::make(job(in))),
        wide_fft_(RealFft<double>::make(job(in))),
        kept_(fft_->batch, in.length),
        phases_(2 * fft_->batch, fft_->bins),
        running_(lines_ + 1) {}

  // Each line's height over its surroundings, for each row.
  void measure(Index first, Index rows, Matrix<T> heights) {
    for (Index r = 0; r < rows; r += wide_fft_->batch) {
      transform(first, r, std::min(wide_fft_->batch, rows - r));
    }
    flat_envelopes(rows);
    fft_->forward({fft_->signal, rows, in_.length});
    for (Index r = 0; r < rows; ++r) {
      const T faintest = rise_over_surroundings(fft_->re[r], fft_->im[r], heights[r]);
      if (sizeof(T) < sizeof(double) && faintest < kFaintestLog) redo_wide(first + r, heights[r]);
    }
  }

 private:
  // Every bin's phase will count alike, however far the bin lies below the highest. So this one
  // transform is in float64, and each bin is then rounded to its own size.
  void transform(Index first, Index row, Index rows) {
    RealFft<double>& wide = *wide_fft_;
    for (Index r = 0; r < rows; ++r) {
      std::copy_n(in_.x + (first + row + r) * in_.length, in_.length, wide.signal[r]);
    }
    wide.forward(Batch<double>{wide.signal, rows, in_.length}.centre());
    for (Index r = 0; r < rows; ++r) {
      std::copy_n(wide.re[r], wide.bins, fft_->re[row + r]);
      std::copy_n(wide.im[r], wide.bins, fft_->im[row + r]);
    }
  }

  // A lone click or a ramp leaves an envelope so smooth that its lines drown in rounding.
  void redo_wide(Index row, T* heights) const {
    const Grid<double> x(1, in_.length), found(1, lines_);
    std::copy_n(in_.x + row * in_.length, in_.length, x[0]);
    EnvelopeLines<double>({.x = x[0], .rows = 1, .length = in_.length}).measure(0, 1, found);
    std::copy_n(found[0], lines_, heights);
  }

  // From spectra to the tapered envelopes of the signals that have their phases alone.
  void flat_envelopes(Index rows) {
    RealFft<T>& fft = *fft_;
    const Index length = in_.length, bins = fft.bins;
    for (Index r = 0; r < rows; ++r) {
      T *const re = fft.re[r], *const im = fft.im[r], *turned = phases_[2 * r];
      re[0] = im[0] = 0;
      each_vector<T>(bins, [=, other = phases_[2 * r + 1]](auto v) {
        const V shrink = inverse_sqrt(v(re) * v(re) + v(im) * v(im) + T(kTiny));
        const V cos = v(re) * shrink, sin = v(im) * shrink;
        store(re + v.at, cos);
        store(im + v.at, sin);
        store(turned + v.at, sin);
        store(other + v.at, -cos);
      });
      if (length % 2) continue;
      // The last bin has no conjugate to count with it, and no imaginary part.
      re[bins - 1] *= 2;
      phases_[2 * r][bins - 1] = phases_[2 * r + 1][bins - 1] = 0;
    }
    fft.inverse(rows);
    for (Index r = 0; r < rows; ++r) {
      std::copy_n(fft.signal[r], length, kept_[r]);
      std::copy_n(phases_[2 * r], bins, fft.re[r]);
      std::copy_n(phases_[2 * r + 1], bins, fft.im[r]);
    }
    fft.inverse(rows);
    for (Index r = 0; r < rows; ++r) {
      T* const signal = fft.signal[r];
      const T total = sum<T>(length, [=, real = kept_[r]](auto v) {
        const V envelope = sqrt(v(real) * v(real) + v(signal) * v(signal));
        store(signal + v.at, envelope);
        return envelope;
      });
      const T mean = total / length, unit = T(0.5) / length, *taper = taper_->samples[0].data();
      each_vector<T>(length,
                     [=](auto v) { store(signal + v.at, (v(signal) - mean) * unit * v(taper)); });
    }
  }

  // Returns the lowest of those surroundings.
  T rise_over_surroundings(const T* re, const T* im, T* heights) {
    each_vector<T>(lines_, [=](auto v) {
      const V amplitude = sqrt(v(re + 1) * v(re + 1) + v(im + 1) * v(im + 1));
      store(heights + v.at, log(amplitude + T(kTiny)) + 0 * amplitude);  // the product keeps a NaN
    });
    double total = running_[0] = 0;
    for (Index k = 0; k < lines_; ++k) running_[k + 1] = total += heights[k];
    T faintest = 0;
    for (Index k = 0; k < lines_; ++k) {
      const Index low = std::max<Index>(k - kReach, 0), high = std::min(k + kReach + 1, lines_);
      const T around = T(running_[high] - running_[low]) / T(high - low);
      heights[k] -= around + T(kNoiseHeight);
      faintest = std::min(faintest, around);
    }
    return faintest;
  }

  const Signals<T> in_;
  const Index lines_;
  const std::shared_ptr<const Tapers<T>> taper_;
  const std::unique_ptr<RealFft<T>> fft_;
  const std::unique_ptr<RealFft<double>> wide_fft_;
  const Grid<T> kept_, phases_;
  const Buffer<double> running_;
};

// The highest of each line and its neighbours, over all channels, and never below 0.
template <class T>
void take_highest(Matrix<const T> heights, Index channels, Index lines, T* padded, T* out) {
  std::fill_n(padded, lines + 2, 0);
  T spoiled = 0;
  for (Index c = 0; c < channels; ++c) {
    each_vector<T>(lines, [&](auto v) { v.set(padded + 1, max(v(heights[c]), v(padded + 1))); });
    spoiled += 0 * heights[c][0];  // a NaN fills its whole row
  }
  each_vector<T>(lines, [=](auto v) {
    v.set(out, max(v(padded), max(v(padded + 1), v(padded + 2))) + spoiled);
  });
}

}  // namespace

template <class T>
void envelope_spectrum(Signals<T> in, Index channels, T* out, int threads) {
  const Index lines = in.length / kSamplesPerLine;
  const Grid<T> heights(in.rows, lines);
  each_fft_batch<EnvelopeLines<T>>(in, threads, [&](auto& each, Index first, Index rows) {
    each.measure(first, rows, heights.from(first));
  });
  const Buffer<T> padded(lines + 2);
  for (Index row = 0; row < in.rows; row += channels) {
    take_highest<T>(heights.from(row), channels, lines, padded, out + row / channels * lines);
  }
}

template void envelope_spectrum(Signals<float>, Index, float*, int);
template void envelope_spectrum(Signals<double>, Index, double*, int);

}  // namespace railkern
