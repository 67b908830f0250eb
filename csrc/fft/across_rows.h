// The route for many short rows: one row in each lane.
#pragma once

#include "core/lanes.h"
#include "fft/fft.h"
#include "fft/lane_fft.h"
#include "fft/plan_cache.h"

namespace railkern {

template <class T>
class AcrossRows final : public RealFft<T> {
 public:
  AcrossRows(Index length, Index batch, bool is_woven)
      : RealFft<T>(length, batch, is_woven ? kLanes<T> : 1),
        is_woven_(is_woven),
        plan_(cached_plan<RealLaneFft<T>>(length)),
        samples_(length),
        spectrum_(this->bins) {}

  void forward(const Batch<T>& rows) override {
    Z* const spectrum = spectrum_;
    const auto* const slots = plan_->slots();
    signal_to_spectrum(rows);
    const auto re = [=](Index k) { return spectrum[slots[k].position].re; };
    const auto im = [=](Index k) { return spectrum[slots[k].position].im * T(slots[k].sign); };
    if (is_woven_) {
      V *const woven_re = as_lanes(this->re), *const woven_im = as_lanes(this->im);
      for (Index k = 0, bins = this->bins; k < bins; ++k) woven_re[k] = re(k), woven_im[k] = im(k);
      return;
    }
    from_lanes(this->re, rows.count, this->bins, re);
    from_lanes(this->im, rows.count, this->bins, im);
  }

  void inverse(Index rows) override {
    Z* const spectrum = spectrum_;
    const auto* const slots = plan_->slots();
    const Matrix<T> re = this->re, im = this->im;
    if (is_woven_) {
      for (Index k = 0, bins = this->bins; k < bins; ++k) {
        spectrum[slots[k].position] = {as_lanes(re)[k], as_lanes(im)[k] * T(slots[k].sign)};
      }
      return plan_->inverse(spectrum, as_lanes(this->signal));
    }
    to_lanes<T>(
        rows, this->bins, [=](int r, auto v) { return v(re[r]); },
        [=](Index k, V v) { spectrum[slots[k].position].re = v; });
    to_lanes<T>(
        rows, this->bins, [=](int r, auto v) { return v(im[r]); },
        [=](Index k, V v) { spectrum[slots[k].position].im = v * T(slots[k].sign); });
    spectrum_to_signal(rows);
  }

  // The spectrum never has to leave the lanes.
  void turn(const Batch<T>& rows, const T* gain, T* sums) override {
    Z* const spectrum = spectrum_;
    const auto* const slots = plan_->slots();
    signal_to_spectrum(rows);
    store_first(sums, spectrum[0].re, int(rows.count));
    for (Index k = 0, bins = this->bins; k < bins; ++k) {
      Z& z = spectrum[slots[k].position];
      const T factor = gain[k] * slots[k].sign;
      z = {factor * z.im, -factor * z.re};
    }
    spectrum_to_signal(rows.count);
  }

  // The rows enter the lanes once, and only the power leaves them.
  void tapered_power(const Batch<T>& rows, const Tapers<T>& tapers, const T* gains, const T* levels,
                     Matrix<T> out) override {
    const Index length = this->length, bins = this->bins;
    const Buffer<V> plain_samples(length), sums(bins);
    V *const plain = plain_samples, *const samples = samples_, *const power = sums;
    const V gain = load_first(gains, int(rows.count)), level = load_first(levels, int(rows.count));
    const V small = is_small(level, gain) ? level : V{}, large = level - small;
    to_lanes<T>(
        rows.count, length, [&](int r, auto v) { return rows.at(r, v); },
        [=](Index t, V v) { plain[t] = gain * v + small; });
    const auto* const slots = plan_->slots();
    Z* const spectrum = spectrum_;
    for (Index n = 0; n < tapers.count; ++n) {
      const T *taper = tapers.samples[n].data(), *re = tapers.re[n].data(),
              *im = tapers.im[n].data();
      for (Index t = 0; t < length; ++t) samples[t] = plain[t] * taper[t];
      plan_->forward(samples, spectrum);
      for (Index k = any_lane(large != 0) ? 0 : bins; k < bins; ++k) {
        Z& z = spectrum[slots[k].position];
        z = {z.re + large * re[k], z.im + large * (im[k] * slots[k].sign)};
      }
      for (Index k = 0; k < bins; ++k) {
        power[k] = (n ? power[k] : V{}) + spectrum[k].re * spectrum[k].re +
                   spectrum[k].im * spectrum[k].im;
      }
    }
    from_lanes(out, rows.count, bins, [=](Index k) { return power[slots[k].position]; });
  }

 private:
  using V = Vec<T>;
  using Z = Complex<V>;

  static V* as_lanes(Matrix<T> strand) { return reinterpret_cast<V*>(strand.data); }

  void signal_to_spectrum(const Batch<T>& rows) {
    V* const samples = samples_;
    to_lanes<T>(
        rows.count, rows.length, [&](int r, auto v) { return rows.at(r, v); },
        [=](Index t, V v) { samples[t] = v; });
    std::fill(samples + rows.length, samples + this->length, V{});
    plan_->forward(samples, spectrum_);
  }

  void spectrum_to_signal(Index rows) {
    V* const samples = samples_;
    plan_->inverse(spectrum_, samples);
    from_lanes(this->signal, rows, this->length, [=](Index t) { return samples[t]; });
  }

  const bool is_woven_;
  const std::shared_ptr<const RealLaneFft<T>> plan_;
  const Buffer<V> samples_;
  const Buffer<Z> spectrum_;
};

}  // namespace railkern
