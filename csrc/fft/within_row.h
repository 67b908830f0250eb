// The route for long or few rows. With length = phases * span, lane p transforms the samples
// p, p + phases, ..., and a short transform across the lanes then joins them:
//   X[k + span q] = sum over p of exp(-2 pi i p (k / length + q / phases)) Y_p[k]
#pragma once

#include "core/loops.h"
#include "fft/butterflies.h"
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
    if (row.x[0] != signal || centring != Centring<T>{}) {
      each_vector<T>(row.length,
                     [=, x = row.x[0]](auto v) { v.set(signal, centring.apply(v(x))); });
    }
    std::fill(signal + row.length, signal + this->length, 0);
    if (phases < kWidth) {
      for (Index t = 0; t < plan.span; ++t) samples[t] = load_first(signal + t * phases, phases);
    }
    plan.along.forward(samples, spectrum_);
    with_phases([&](auto phases) { join(phases); });
  }

  void inverse(Index) override {
    const Plan& plan = *plan_;
    const int phases = plan.phases;
    with_phases([&](auto phases) { split(phases); });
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
    std::vector<int> order;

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
      for (int i = 0; i < phases; ++i) order.push_back(int(across.frequency_at(i)));
    }

    // The last block overlaps the one before it, so that all are whole.
    Index first_bin(Index block) const { return std::min(block * kWidth, bins - kWidth); }
  };

  // Usually every lane is in use, and the transform across them is one butterfly in registers.
  void with_phases(auto body) const {
    plan_->phases == kWidth ? body(Fixed<kWidth>{}) : body(plan_->phases);
  }

  // From the lanes' spectra to the row's.
  template <class Phases>
  __attribute__((noinline, flatten)) void join(Phases phases) {
    const Z* const spectrum = spectrum_;
    T *const re = this->re[0], *const im = this->im[0];
    each_block(phases, [&](const Slot* slots, const Z* twiddles, auto destination) {
      Z z[kWidth];
      transpose_square<T>(
          kWidth, phases, [&](int i) { return spectrum[slots[i].position].re; },
          [&](int p, V v) { z[p].re = v; });
      transpose_square<T>(
          kWidth, phases, [&](int i) { return spectrum[slots[i].position].im * T(slots[i].sign); },
          [&](int p, V v) { z[p] = p ? Z{z[p].re, v} * twiddles[p] : Z{z[p].re, v}; });
      if constexpr (kIsFixed<Phases>) {
        butterfly<V>(phases, nullptr, z);
      } else {
        plan_->across.forward(z, 1);
      }
      repeat(phases, 0, phases, [&](int i) {
        const auto [at, mirrored] = destination(i);
        store(re + at, mirrored ? reverse(z[i].re) : z[i].re);
        store(im + at, mirrored ? reverse(-z[i].im) : z[i].im);
      });
    });
  }

  // And back.
  template <class Phases>
  __attribute__((noinline, flatten)) void split(Phases phases) {
    Z* const spectrum = spectrum_;
    const T *const re = this->re[0], *const im = this->im[0];
    each_block(phases, [&](const Slot* slots, const Z* twiddles, auto destination) {
      Z z[kWidth];
      repeat(phases, 0, phases, [&](int i) {
        const auto [at, mirrored] = destination(i);
        z[i] = {load(re + at), load(im + at)};
        if (mirrored) z[i] = {reverse(z[i].re), reverse(-z[i].im)};
      });
      if constexpr (kIsFixed<Phases>) {
        repeat(phases, 0, phases, [&](int i) { z[i] = z[i].swapped(); });
        butterfly<V>(phases, nullptr, z);
        repeat(phases, 0, phases, [&](int p) { z[p] = z[p].swapped(); });
      } else {
        plan_->across.inverse(z, 1);
      }
      repeat(phases, 1, phases, [&](int p) { z[p] = z[p].times_conjugate(twiddles[p]); });
      transpose_square<T>(
          phases, kWidth, [&](int p) { return z[p].re; },
          [&](int i, V v) { spectrum[slots[i].position].re = v; });
      transpose_square<T>(
          phases, kWidth, [&](int p) { return z[p].im; },
          [&](int i, V v) { spectrum[slots[i].position].im = v * T(slots[i].sign); });
    });
  }

  // Calls body(slots, twiddles, destination) on each vector of the lanes' bins. destination(i) is
  // where output i of the transform across them belongs, and whether it folds back, conjugated.
  template <class Phases>
  RAILKERN_INLINE void each_block(Phases phases, auto body) const {
    const Plan& plan = *plan_;
    const Index span = plan.span;
    for (Index block = 0; block * kWidth < plan.bins; ++block) {
      const Index k = plan.first_bin(block);
      body(plan.along.slots() + k, &plan.twiddles[block * phases], [&](int i) {
        const int q = kIsFixed<Phases> ? i : plan.order[i];
        const bool mirrored = 2 * q >= phases;
        return std::pair{mirrored ? span * (phases - q) - k - (kWidth - 1) : span * q + k,
                         mirrored};
      });
    }
  }

  // With every lane in use, the row is already laid out as the lanes need it.
  V* lanes() const { return spread_ ? spread_.data() : reinterpret_cast<V*>(this->signal[0]); }

  const std::shared_ptr<const Plan> plan_;
  const Buffer<V> spread_;
  const Buffer<Z> spectrum_;
};

}  // namespace railkern
