#include "core/matmul.h"
#include "core/transpose.h"
#include "synchrony/features.h"

namespace railkern {
namespace {

template <class T>
class Synchrony {
 public:
  Synchrony(Signals<T> in, Measure measure)
      : features_(in, measure, false),
        channels_(measure.channels),
        locking_(measure.locking),
        cosines_(channels_, channels_),
        sines_(channels_, channels_),
        live_(channels_) {}

  void run(Index first, Index windows, T* out, int threads) {
    features_.compute(first * channels_, windows * channels_, threads);
    for (Index w = 0; w < windows; ++w) {
      sum_pairs({features_.planes.from(w * channels_), channels_}, threads);
      finish(w * channels_, {out + (first + w) * channels_ * channels_, channels_});
    }
  }

 private:
  void sum_pairs(Rows<T> rows, int threads) {
    const Index length = features_.padded_length(), pitch = features_.pitch;
    const Rows<T> phasors{rows.matrix.from(0, features_.cos_at()), rows.count};
    const auto reduce = [&](auto term, auto... out) {
      reduce_pairs<T>(term, phasors, phasors, length, Pairs::kUpper, {out...}, threads);
    };
    const Matrix<T> cosines = cosines_, sines = sines_;
    if (locking_) return reduce(PhaseLocking<T>{pitch}, cosines, sines);
    if (features_.has_envelope) dot_rows(rows, rows, length, cosines, threads, Pairs::kUpper);
    if (!features_.has_phase) return;
    if constexpr (Features<T>::kMayShorten) {
      if (features_.is_short) return reduce(ShortPhaseGap{pitch}, sines);
    }
    reduce(PhaseGap<T>{pitch}, sines);
  }

  void finish(Index first_row, Matrix<T> out) {
    T* const live = live_;
    for (Index j = 0; j < channels_; ++j) live[j] = features_.rows[first_row + j].live;
    const T weight = features_.weight, unit = ShortPhaseGap::kUnit;
    const T gap = features_.is_short ? 2 * (1 - weight) / (unit * unit * features_.in.length) : 1;
    const bool has_envelope = features_.has_envelope, has_phase = features_.has_phase;
    for (Index i = 0; i < channels_; ++i) {
      const T base = (1 - weight) * live[i], *cosines = cosines_[i], *sines = sines_[i];
      each_vector<T>(i + 1, channels_, [&](auto v) {
        Vec<T> value = has_envelope ? v(cosines) : Vec<T>{};
        if (locking_) {
          value = sqrt(v(cosines) * v(cosines) + v(sines) * v(sines));
        } else if (has_phase) {
          value += base * v(live) - gap * v(sines);
        }
        v.set(out[i], min(splat<T>(1), max(splat(-weight), value)));
      });
      out[i][i] = 1;
    }
    mirror_upper(out, channels_);
  }

  Features<T> features_;
  const Index channels_;
  const bool locking_;
  // Of the angle between two envelopes, or of the phase gaps if locking; and of the phase gaps.
  const Grid<T> cosines_, sines_;
  const Buffer<T> live_;
};

}  // namespace

template <class T>
void synchrony(Signals<T> in, Measure measure, T* out, int threads) {
  each_group<Synchrony<T>>(
      in, measure, threads,
      [=](auto& worker, Index first, Index n, int inner) { worker.run(first, n, out, inner); });
}

template void synchrony(Signals<float>, Measure, float*, int);
template void synchrony(Signals<double>, Measure, double*, int);

}  // namespace railkern
