// The route for many short rows: one row in each lane.
#pragma once

#include "core/loops.h"
#include "fft/fft.h"
#include "fft/lane_fft.h"
#include "fft/plan_cache.h"

namespace railkern {

template <class T>
class AcrossRows final : public RealFft<T> {
 public:
  AcrossRows(Index length, Index batch)
      : RealFft<T>(length, batch),
        plan_(cached_plan<RealLaneFft<T>>(length)),
        samples_(length),
        spectrum_(this->bins) {}

  void forward(Index rows) override {
    V* const samples = samples_;
    Z* const spectrum = spectrum_;
    const auto* const slots = plan_->slots();
    to_lanes(this->signal, rows, this->length, [=](Index t, V v) { samples[t] = v; });
    plan_->forward(samples, spectrum);
    from_lanes(this->re, rows, this->bins, [=](Index k) { return spectrum[slots[k].position].re; });
    from_lanes(this->im, rows, this->bins,
               [=](Index k) { return spectrum[slots[k].position].im * T(slots[k].sign); });
  }

  void inverse(Index rows) override {
    V* const samples = samples_;
    Z* const spectrum = spectrum_;
    const auto* const slots = plan_->slots();
    to_lanes(this->re, rows, this->bins, [=](Index k, V v) { spectrum[slots[k].position].re = v; });
    to_lanes(this->im, rows, this->bins,
             [=](Index k, V v) { spectrum[slots[k].position].im = v * T(slots[k].sign); });
    plan_->inverse(spectrum, samples);
    from_lanes(this->signal, rows, this->length, [=](Index t) { return samples[t]; });
  }

 private:
  using V = Vec<T>;
  using Z = Complex<V>;

  template <class Put>
  static void to_lanes(Matrix<const T> from, Index rows, Index columns, Put put) {
    each_vector<T>(columns, [&](auto v) {
      transpose_square<T>(
          rows, v.count, [&](int r) { return v(from[r]); }, [&](int i, V c) { put(v.at + i, c); });
    });
  }

  template <class Get>
  static void from_lanes(Matrix<T> to, Index rows, Index columns, Get get) {
    each_vector<T>(columns, [&](auto v) {
      transpose_square<T>(
          v.count, rows, [&](int i) { return get(v.at + i); },
          [&](int r, V row) { store(to[r] + v.at, row); });
    });
  }

  const std::shared_ptr<const RealLaneFft<T>> plan_;
  const Buffer<V> samples_;
  const Buffer<Z> spectrum_;
};

}  // namespace railkern
