// What the pair sums need of each row: its standardised envelope and its unit phasors. Both are
// scaled beforehand, so that one accumulator yields the weighted mean of the two measures.
#pragma once

#include <limits>

#include "fft/hilbert.h"
#include "kernels.h"

namespace railkern {

// Features for a group of windows, which is small enough to stay in cache if one window is.
template <class T>
class Features {
 public:
  struct Row {
    T size;           // of the input row
    T envelope_gain;  // from the envelope's deviations to their stored form
    bool live;        // not constant
  };

  // The gradient needs the analytic signal too.
  Features(Signals<T> in, Measure measure, bool keep_analytic)
      : in(in),
        weight(measure.locking ? 0 : measure.weight),
        has_envelope(weight > 0),
        has_phase(weight < 1),
        capacity(windows_in_group(in, measure) * measure.channels),
        pitch(row_pitch<T>(in.length)),
        planes(capacity, pitch * (has_envelope + 2 * has_phase)),
        analytic(keep_analytic ? capacity : 0, 2 * pitch),
        rows(capacity),
        phasor_size_(std::sqrt((1 - double(weight)) / in.length)) {}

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
      T means[kLanes<T>];
      for (Index r = 0; r < size; ++r) {
        means[r] = split(first + r, x[first + r], hilbert.rows()[r], hilbert.centring(r),
                         hilbert.offset(r));
      }
      for (Index r = 0; has_envelope && r < size; ++r) standardise(first + r, means[r]);
    });
  }

  // A row of `planes` holds the envelope, the cosines and the sines, `pitch` apart.
  Index cos_at() const { return has_envelope ? pitch : 0; }

  const Signals<T> in;
  const T weight;
  const bool has_envelope, has_phase;
  const Index capacity, pitch;
  const Grid<T> planes, analytic;
  const Buffer<Row> rows;

 private:
  static constexpr T kFlatEnvelope = 100 * std::numeric_limits<T>::epsilon();

  // Stores the raw envelope and the phasors, and returns the envelope's mean.
  T split(Index row, const T* x, const T* turned, Centring<T> centring, T offset) {
    T *envelope = planes[row], *cos = envelope + cos_at(), *sin = cos + pitch;
    T* z = analytic.data ? analytic[row] : nullptr;
    const T size = phasor_size_;
    const T total = sum<T>(in.length, [=, this](auto v) {
      const Vec<T> re = centring.apply(v(x)) - offset, im = v(turned);
      const Vec<T> magnitude = sqrt(re * re + im * im);
      if (has_envelope) v.set(envelope, magnitude);
      if (has_phase) {
        const Vec<T> gain = size / magnitude;
        v.set(cos, magnitude == 0 ? splat(size) : gain * re);
        v.set(sin, magnitude == 0 ? Vec<T>{} : gain * im);
      }
      if (z) {
        v.set(z, re);
        v.set(z + pitch, im);
      }
      return magnitude;
    });
    rows[row] = {centring.size, 0, total != 0};
    if (has_phase && total == 0) std::fill_n(cos, in.length, 0);
    return total / in.length;
  }

  void standardise(Index row, T mean) {
    T* envelope = planes[row];
    // A second pass finds what rounding left of the mean, which counts if the envelope is steady.
    Vec<T> rest{};
    const T squares = sum<T>(in.length, [&](auto v) {
      const Vec<T> deviation = v.masked(v(envelope) - mean);
      rest += deviation;
      return deviation * deviation;
    });
    const T offset = sum_lanes(rest) / in.length;
    const T variance = squares / in.length - offset * offset;
    const bool flat = variance <= kFlatEnvelope * kFlatEnvelope * mean * mean;
    const T gain = rows[row].envelope_gain = flat ? 0 : std::sqrt(weight / (variance * in.length));
    each_vector<T>(in.length,
                   [=](auto v) { v.set(envelope, (v(envelope) - mean - offset) * gain); });
  }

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
