// What the pair sums need of each row: its standardised envelope and its unit phasors. Both are
// scaled beforehand, so that their sums are their shares of the weighted mean.
#pragma once

#include <limits>

#include "fft/hilbert.h"
#include "kernels.h"
#include "synchrony/terms.h"

namespace railkern {

// Features for a group of windows, which is small enough to stay in cache if one window is.
template <class T>
class Features {
 public:
  static constexpr bool kMayShorten = kHasShortProducts && sizeof(T) == 4;

  struct Row {
    T size;           // of the input row
    T envelope_gain;  // from the envelope's deviations to their stored form
    T live;           // 0 if constant, NaN if not finite, and otherwise 1
  };

  // The gradient needs the analytic signal too.
  Features(Signals<T> in, Measure measure, bool keep_analytic)
      : in(in),
        weight(measure.locking ? 0 : measure.weight),
        has_envelope(weight > 0),
        has_phase(weight < 1),
        is_short(kMayShorten && !keep_analytic && !measure.locking && in.length >= 128),
        capacity(windows_in_group(in, measure) * measure.channels),
        pitch(row_pitch<T>(in.length)),
        planes(capacity, width()),
        analytic(keep_analytic ? capacity : 0, 2 * pitch),
        rows(capacity),
        batch_(Hilbert<T>::batch_size(in.length, capacity)),
        phasor_size_(is_short ? ShortPhaseGap::kUnit : std::sqrt((1.0 - weight) / in.length)) {}

  // Enough windows to fill the FFT's lanes several times.
  static Index windows_in_group(Signals<T> in, Measure measure) {
    const Index wanted = 4 * Hilbert<T>::batch_size(in.length, in.rows);
    return std::clamp<Index>(wanted / measure.channels, 1, in.rows / measure.channels);
  }

  // Calls body(hilbert, first, count) on each batch of the group's first `count` rows.
  template <class Body>
  void each_hilbert_batch(Index count, int threads, Body body) const {
    railkern::each_hilbert_batch<T>(in.length, count, capacity, threads, body);
  }

  void compute(Index first_row, Index count, int threads) {
    const Matrix<const T> x{in.x + first_row * in.length, in.length};
    each_hilbert_batch(count, threads, [&](Hilbert<T>& hilbert, Index first, Index size) {
      hilbert.transform(x.from(first), size);
      const auto split_row = !has_phase     ? &Features::split<true, false>
                             : has_envelope ? &Features::split<true, true>
                                            : &Features::split<false, true>;
      // Each stage runs a row behind the last, so none waits for a sum and the row is still in
      // cache.
      T means[kLanes<T>];
      for (Index r = 0; r < size + 2; ++r) {
        if (r < size)
          means[r] = (this->*split_row)(first + r, x[first + r], hilbert.rows()[r],
                                        hilbert.centring(r), hilbert.offset(r));
        if (!has_envelope) continue;
        if (r >= 1 && r <= size) means[r - 1] = measure_envelope(first + r - 1, means[r - 1]);
        if (r >= 2) standardise(first + r - 2, means[r - 2]);
      }
    });
  }

  // A row of `planes` holds the envelope, the cosines and the sines, `pitch` apart.
  Index cos_at() const { return has_envelope ? pitch : 0; }

  Index width() const { return pitch * (has_envelope + 2 * has_phase); }
  // Zeros fill each plane's last vector, which spares the pair sums a masked step.
  Index padded_length() const { return round_up(in.length, kLanes<T>); }

  const Signals<T> in;
  const T weight;
  const bool has_envelope, has_phase;
  const bool is_short;  // whether the phasors are packed for ShortPhaseGap
  const Index capacity, pitch;
  const Grid<T> planes, analytic;
  const Buffer<Row> rows;

 private:
  static constexpr T kFlatEnvelope = 100 * std::numeric_limits<T>::epsilon();

  // Stores the raw envelope and the phasors, and returns the envelope's mean.
  template <bool Envelope, bool Phase>
  __attribute__((noinline)) T split(Index row, const T* x, const T* turned, Centring<T> centring,
                                    T offset) {
    T *envelope = planes[row], *cos = envelope + cos_at(), *sin = cos + pitch;
    const T size = phasor_size_;
    const Index next_batch = batch_ * in.length * sizeof(T);
    const auto real = [=](auto v) { return (v(x) - centring.mean) * centring.shrink - offset; };
    // In two short loops, many more of these long chains overlap than in one.
    const T total = sum<T>(in.length, [=](auto v) {
      const Vec<T> re = real(v), im = v(turned);
      const Vec<T> power = re * re + im * im, inverse = inverse_sqrt(power);
      prefetch(x + v.at, next_batch);
      if (Envelope) store(envelope + v.at, v.masked(power * inverse));
      if (Phase) store(cos + v.at, re), store(sin + v.at, inverse);
      return power * inverse;
    });
    const auto store_phasors = [=, length = in.length](auto pack) {
      each_vector<T>(length, [=](auto v) {
        const Vec<T> gain = size * load(sin + v.at), re = gain * load(cos + v.at);
        const auto [first, second] =
            pack(v.masked(gain == 0 ? splat(size) : re), v.masked(gain * v(turned)));
        store(cos + v.at, first);
        store(sin + v.at, second);
      });
    };
    if constexpr (Phase && kMayShorten) {
      if (is_short) store_phasors([](Vec<T> a, Vec<T> b) { return ShortPhaseGap::pack(a, b); });
    }
    if (Phase && !is_short) store_phasors([](Vec<T> a, Vec<T> b) { return std::pair{a, b}; });
    if (analytic.data) {
      each_vector<T>(in.length, [&](auto v) { v.set(analytic[row], real(v)); });
      std::copy_n(turned, in.length, analytic[row] + pitch);
    }
    rows[row] = {centring.size, 0, total == 0 ? 0 : 1 + 0 * total};
    if (Phase && total == 0) std::fill_n(cos, 2 * pitch, 0);
    return total / in.length;
  }

  // Returns the mean that a second pass finds, whose last digits count if the envelope is steady.
  RAILKERN_INLINE T measure_envelope(Index row, T mean) {
    const T *envelope = planes[row], per_sample = T(1) / in.length;
    Vec<T> rest{};
    const T squares = sum<T>(in.length, [&](auto v) {
      const Vec<T> deviation = v.masked(load(envelope + v.at) - mean);
      rest += deviation;
      return deviation * deviation;
    });
    const T offset = sum_lanes(rest) * per_sample,
            variation = squares - offset * offset * in.length;
    const bool flat = variation * per_sample <= kFlatEnvelope * kFlatEnvelope * mean * mean;
    rows[row].envelope_gain = flat ? 0 : std::sqrt(weight / variation);
    return mean + offset;
  }

  RAILKERN_INLINE void standardise(Index row, T mean) {
    T *envelope = planes[row], gain = rows[row].envelope_gain;
    each_vector<T>(in.length, [=](auto v) {
      store(envelope + v.at, v.masked((load(envelope + v.at) - mean) * gain));
    });
  }

  const Index batch_;
  const T phasor_size_;
};

// Gives each thread a Worker, and calls body(worker, first window, windows, threads) on groups.
template <class Worker, class T, class Body>
void each_group(Signals<T> in, Measure measure, int threads, Body body) {
  const Index windows = in.rows / measure.channels;
  const Index group = Features<T>::windows_in_group(in, measure);
  const double work =
      (kWorkPerSample + 2.0 * measure.channels) * group * measure.channels * in.length;
  share_out(ceil_div(windows, group), work, threads, [&](Index begin, Index end, int inner) {
    Worker worker(in, measure);
    for (Index first = begin * group; first < std::min(end * group, windows); first += group) {
      body(worker, first, std::min(group, windows - first), inner);
    }
  });
}

}  // namespace railkern
