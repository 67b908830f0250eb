// What diagnosis measures, summed straight from the recording: no window is ever stored.
#include "core/elementary.h"
#include "core/lanes.h"
#include "fft/fft.h"
#include "fft/lane_fft.h"
#include "fft/plan_cache.h"
#include "kernels.h"

namespace railkern {
namespace {

using V = Vec<float>;
constexpr float kTiny = 1e-20f;
constexpr Index kKnockBands = WindowSums::kKnockBands, kNeighbours = WindowSums::kNeighbours;

// The log kurtosis of bands' envelopes. Bands wait here until there is one for each lane.
class Knocks {
 public:
  explicit Knocks(Index bins)
      : bins_(bins),
        fft_(cached_plan<ComplexLaneFft<float>>(bins)),
        re_(kLanes<float>, bins),
        im_(kLanes<float>, bins),
        lanes_(bins) {}

  // The band is `re + i im` times `gain`, and its result will be added to `total`.
  void add(const float* re, const float* im, const float* gain, float* total) {
    each_vector<float>(bins_, [=, to_re = re_[waiting_], to_im = im_[waiting_]](auto v) {
      store(to_re + v.at, v(re) * v(gain));
      store(to_im + v.at, v(im) * v(gain));
    });
    totals_[waiting_++] = total;
    if (waiting_ == kLanes<float>) flush();
  }

  void flush() {
    if (waiting_ == 0) return;
    Complex<V>* const lanes = lanes_;
    to_lanes<float>(
        waiting_, bins_, [&](int r, auto v) { return v(re_[r]); },
        [=](Index k, V v) { lanes[k].re = v; });
    to_lanes<float>(
        waiting_, bins_, [&](int r, auto v) { return v(im_[r]); },
        [=](Index k, V v) { lanes[k].im = v; });
    // The forward transform gives the same instants as the inverse, in another order.
    fft_->forward(lanes, 1);
    const float unit = 1.f / bins_;
    V mean{}, squares{};
    for (Index t = 0; t < bins_; ++t) {
      const V energy = (lanes[t].re * lanes[t].re + lanes[t].im * lanes[t].im) * unit;
      mean += energy * unit;
      squares += energy * energy * unit;
    }
    const V knocks = min(splat(1.f), mean) * log((squares + kTiny) / (mean * mean + kTiny));
    for (Index r = 0; r < waiting_; ++r) *totals_[r] += knocks[r];
    waiting_ = 0;
  }

 private:
  const Index bins_;
  const std::shared_ptr<const ComplexLaneFft<float>> fft_;
  const Grid<float> re_, im_;
  const Buffer<Complex<V>> lanes_;
  float* totals_[kLanes<float>];
  Index waiting_ = 0;
};

class Summer {
 public:
  explicit Summer(const WindowSums& in)
      : in_(in),
        C(in.channels.rows),
        bins_(in.bins()),
        band_(bins_ / in.bands),
        sine_(cached_plan<Tapers<float>>(in.window, Index{1})),
        fft_(RealFft<float>::make({in.window, C * ceil_div(in.windows, in.sums)})),
        knocks_(bins_ / kKnockBands),
        recent_(2 * (kNeighbours + 1), bins_),
        products_(2 * in.pairs(), bins_),
        scratch_(2, bins_ + kLanes<float>) {}

  // Of the windows that begin at `starts`. The outputs are those of this one sum.
  void run(const std::vector<Index>& starts, float* power, float* knocks, float* cross) {
    std::fill_n(power, C * bins_, 0);
    std::fill_n(knocks, C * kKnockBands, 0);
    products_.fill(0);
    const Index rows = C * starts.size();
    for (Index first = 0; first < rows; first += fft_->batch) {
      const Index count = std::min(fft_->batch, rows - first);
      for (Index r = 0, row = first; r < count; ++r, ++row) {
        const float* channel = in_.channels.x + row % C * in_.channels.length;
        taper(channel + starts[row / C], in_.scale[row % C], fft_->signal[r]);
      }
      fft_->forward({fft_->signal, count, in_.window});
      for (Index r = 0; r < count; ++r) {
        const Index c = (first + r) % C;
        const float *re = fft_->re[r] + 1, *im = fft_->im[r] + 1;
        add_power_and_knocks(re, im, power + c * bins_, knocks + c * kKnockBands);
        add_products(c, re, im);
      }
    }
    knocks_.flush();
    for (Index row = 0; row < 2 * in_.pairs(); ++row) {
      float* const to = cross + row / 2 * 2 * in_.bands + row % 2;
      for (Index b = 0; b < in_.bands; ++b) to[2 * b] = band_mean(products_[row], b);
    }
  }

 private:
  RAILKERN_INLINE float band_mean(const float* bins, Index b) const {
    if (band_ == 1) return bins[b];
    V total{};
    each_vector<float>(band_, [&, from = bins + b * band_](auto v) { total += v(from); });
    return sum_lanes(total) / band_;
  }

  // Hann's taper is the square of the first sine taper, and sums to half the window.
  void taper(const float* x, float scale, float* out) const {
    const float first = x[0], shrink = 1 / scale, *sine = sine_->samples[0].data();
    const float total = sum<float>(in_.window, [=](auto v) {
      const V offset = (v(x) - first) * shrink;
      store(out + v.at, offset);
      return offset * (v(sine) * v(sine));
    });
    each_vector<float>(in_.window, [=, mean = 2 * total / in_.window](auto v) {
      store(out + v.at, (v(out) - mean) * (v(sine) * v(sine)));
    });
  }

  void add_power_and_knocks(const float* re, const float* im, float* power, float* knocks) {
    float *const own = scratch_[0], *const gain = scratch_[1];
    const float total = sum<float>(bins_, [=](auto v) {
      const V square = v(re) * v(re) + v(im) * v(im);
      store(own + v.at, square);
      v.add(power, square);
      return square;
    });
    // Each band's level goes to all its bins. What spills over, the next band overwrites.
    for (Index b = 0; b < in_.bands; ++b) {
      const V level = splat(band_mean(own, b));
      for (Index k = 0; k < band_; k += kLanes<float>) store(gain + b * band_ + k, level);
    }
    each_vector<float>(bins_, [=, floor = 1e-3f * total / bins_ + kTiny](auto v) {
      store(gain + v.at, inverse_sqrt(v(gain) + floor));
    });
    for (Index q = 0, size = bins_ / kKnockBands; q < kKnockBands; ++q) {
      knocks_.add(re + q * size, im + q * size, gain + q * size, knocks + q);
    }
  }

  // Of channel c with the few before it, in the same window.
  void add_products(Index c, const float* re, const float* im) {
    const auto recent = [&](Index channel) {
      return recent_.from(channel % (kNeighbours + 1) * 2);
    };
    for (Index a = std::max<Index>(c - kNeighbours, 0); a < c; ++a) {
      const Matrix<float> other = recent(a), sums = products_.from(2 * pair_of(a, c));
      each_vector<float>(bins_, [=](auto v) {
        v.add(sums[0], v(other[0]) * v(re) + v(other[1]) * v(im));
        v.add(sums[1], v(other[1]) * v(re) - v(other[0]) * v(im));
      });
    }
    if (c + 1 == C) return;
    std::copy_n(re, bins_, recent(c)[0]);
    std::copy_n(im, bins_, recent(c)[1]);
  }

  // Pairs are in the order of their first channel, and the last few channels have fewer.
  Index pair_of(Index a, Index b) const {
    Index before = kNeighbours * a;
    for (Index late = std::max<Index>(C - kNeighbours, 0); late < a; ++late) {
      before -= kNeighbours - (C - 1 - late);
    }
    return before + b - a - 1;
  }

  const WindowSums& in_;
  const Index C, bins_, band_;
  const std::shared_ptr<const Tapers<float>> sine_;
  const std::unique_ptr<RealFft<float>> fft_;
  Knocks knocks_;
  Grid<float> recent_, products_, scratch_;
};

}  // namespace

void window_statistics(WindowSums in, float* power, float* knocks, float* cross, int threads) {
  std::vector<std::vector<Index>> starts(in.sums);
  for (Index n = 0; n < in.windows; ++n) starts[in.slots[n]].push_back(in.starts[n]);
  const Index channels = in.channels.rows;
  threads = threads_for(kWorkPerSample * in.windows * channels * in.window, threads);
  parallel_ranges(in.sums, threads, [&](Index begin, Index end) {
    Summer summer(in);
    for (Index s = begin; s < end; ++s) {
      summer.run(starts[s], power + s * channels * in.bins(), knocks + s * channels * kKnockBands,
                 cross + s * in.pairs() * in.bands * 2);
    }
  });
}

}  // namespace railkern
