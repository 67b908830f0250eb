// The route for long or few rows. With length = phases * span, lane p transforms the samples
// p, p + phases, ..., and a short transform across the lanes then joins them:
//   X[k + span q] = sum over p of exp(-2 pi i p (k / length + q / phases)) Y_p[k]
#pragma once

#include "core/loops.h"
#include "fft/fft.h"
#include "fft/lane_fft.h"
#include "fft/plan_cache.h"

namespace railkern {

// How many lanes this length can fill, or 0 if it is too short.
template <class T>
int phases_of(Index length) {
  int phases = int(std::min<Index>(kLanes<T>, length / (2 * kLanes<T>)));
  while (phases > 1 && length % phases) --phases;
  return phases;
}

template <class T>
class WithinRow final : public RealFft<T> {
 public:
  explicit WithinRow(Index length)
      : RealFft<T>(length, 1),
        plan_(cached_plan<Plan>(length)),
        spread_(plan_->phases == kWidth ? 0 : plan_->span),
        spectrum_(plan_->bins) {}

  void forward(const Batch<T>& row) override {
    const Plan& plan = *plan_;
    const int phases = plan.phases;
    V* const samples = lanes();
    T* const signal = this->signal[0];
    const Centring<T> centring = row.centring[0];
    each_vector<T>(row.length, [=, x = row.x[0]](auto v) { v.set(signal, centring.apply(v(x))); });
    std::fill(signal + row.length, signal + this->length, 0);
    if (phases < kWidth) {
      for (Index t = 0; t < plan.span; ++t) samples[t] = load_first(signal + t * phases, phases);
    }
    plan.along.forward(samples, spectrum_);

    T *const re = this->re[0], *const im = this->im[0];
    each_block([&](Index k, const Slot* slots, const Z* twiddles) {
      Z z[kWidth];
      transpose_square<T>(
          kWidth, phases, [&](int i) { return spectrum_[slots[i].position].re; },
          [&](int p, V v) { z[p].re = v; });
      transpose_square<T>(
          kWidth, phases, [&](int i) { return spectrum_[slots[i].position].im * T(slots[i].sign); },
          [&](int p, V v) { z[p] = Z{z[p].re, v} * twiddles[p]; });
      plan.across.forward(z, 1);
      for (int i = 0; i < phases; ++i) {
        const auto [at, mirrored] = plan.destination(k, i);
        store(re + at, mirrored ? reverse(z[i].re) : z[i].re);
        store(im + at, mirrored ? reverse(-z[i].im) : z[i].im);
      }
    });
  }

  void inverse(Index) override {
    const Plan& plan = *plan_;
    const int phases = plan.phases;
    const T *const re = this->re[0], *const im = this->im[0];
    each_block([&](Index k, const Slot* slots, const Z* twiddles) {
      Z z[kWidth];
      for (int i = 0; i < phases; ++i) {
        const auto [at, mirrored] = plan.destination(k, i);
        z[i] = {load(re + at), load(im + at)};
        if (mirrored) z[i] = {reverse(z[i].re), reverse(-z[i].im)};
      }
      plan.across.inverse(z, 1);
      transpose_square<T>(
          phases, kWidth, [&](int p) { return z[p].times_conjugate(twiddles[p]).re; },
          [&](int i, V v) { spectrum_[slots[i].position].re = v; });
      transpose_square<T>(
          phases, kWidth, [&](int p) { return z[p].times_conjugate(twiddles[p]).im; },
          [&](int i, V v) { spectrum_[slots[i].position].im = v * T(slots[i].sign); });
    });

    V* const samples = lanes();
    plan.along.inverse(spectrum_, samples);
    if (phases < kWidth) {
      T* const signal = this->signal[0];
      for (Index t = 0; t < plan.span; ++t) store_first(signal + t * phases, samples[t], phases);
    }
  }

 private:
  using V = Vec<T>;
  using Z = Complex<V>;
  using Slot = typename RealLaneFft<T>::Slot;
  static constexpr int kWidth = kLanes<T>;

  struct Plan {
    const int phases;
    const Index span, bins;
    const RealLaneFft<T> along;
    const ComplexLaneFft<T> across;
    std::vector<Z> twiddles;
    std::vector<Index> order;

    explicit Plan(Index length)
        : phases(phases_of<T>(length)),
          span(length / phases),
          bins(span / 2 + 1),
          along(span),
          across(phases),
          twiddles(ceil_div(bins, kWidth) * phases) {
      for (Index n = 0; n < Index(twiddles.size()); ++n) {
        for (int i = 0; i < kWidth; ++i) {
          const auto root = root_of_unity<T>(n % phases * (first_bin(n / phases) + i), length);
          twiddles[n].re[i] = root.re;
          twiddles[n].im[i] = root.im;
        }
      }
      for (int i = 0; i < phases; ++i) order.push_back(across.frequency_at(i));
    }

    // The last block overlaps the one before it, so that all are whole.
    Index first_bin(Index block) const { return std::min(block * kWidth, bins - kWidth); }

    // Where output i of the block at bin k belongs. Bins past the middle fold back, conjugated.
    std::pair<Index, bool> destination(Index k, int i) const {
      if (2 * order[i] < phases) return {span * order[i] + k, false};
      return {span * (phases - order[i]) - k - (kWidth - 1), true};
    }
  };

  template <class Body>
  RAILKERN_INLINE void each_block(Body body) const {
    const Plan& plan = *plan_;
    for (Index block = 0; block * kWidth < plan.bins; ++block) {
      const Index k = plan.first_bin(block);
      body(k, plan.along.slots() + k, &plan.twiddles[block * plan.phases]);
    }
  }

  // With every lane in use, the row is already laid out as the lanes need it.
  V* lanes() const { return spread_ ? spread_.data() : reinterpret_cast<V*>(this->signal[0]); }

  const std::shared_ptr<const Plan> plan_;
  const Buffer<V> spread_;
  const Buffer<Z> spectrum_;
};

}  // namespace railkern
