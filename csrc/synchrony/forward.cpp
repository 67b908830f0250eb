#include "core/matmul.h"
#include "synchrony/features.h"
#include "synchrony/terms.h"

namespace railkern {
namespace {

template <class T>
class Synchrony {
 public:
  Synchrony(Signals<T> in, Measure measure)
      : features_(in, measure, false),
        channels_(measure.channels),
        locking_(measure.locking),
        sums_(channels_, channels_),
        sines_(locking_ ? channels_ : 0, channels_),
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
    const auto reduce = [&](auto term, auto... out) {
      reduce_pairs<T>(term, rows, rows, length, Pairs::kUpper, {Matrix<T>(out)...}, threads);
    };
    const Matrix<T> sums = sums_, sines = sines_;
    if (locking_) {
      reduce(PhaseLocking<T>{pitch}, sums, sines);
    } else if (!features_.has_phase) {
      dot_rows(rows, rows, length, sums, threads, Pairs::kUpper);
    } else if (features_.has_envelope) {
      reduce(PhaseGap<T, true>{pitch}, sums);
    } else {
      reduce(PhaseGap<T, false>{pitch}, sums);
    }
  }

  void finish(Index first_row, Matrix<T> out) {
    T* const live = live_;
    for (Index j = 0; j < channels_; ++j) live[j] = features_.rows[first_row + j].live;
    const T lowest = -features_.weight;
    for (Index i = 0; i < channels_; ++i) {
      const T base = (1 - features_.weight) * live[i], *sums = sums_[i];
      each_vector<T>(i + 1, channels_, [&](auto v) {
        const Vec<T> value = locking_ ? sqrt(v(sums) * v(sums) + v(sines_[i]) * v(sines_[i]))
                                      : v(sums) + base * v(live);
        v.set(out[i], min(splat<T>(1), max(splat(lowest), value)));
      });
      out[i][i] = 1;
    }
    mirror_upper(out, channels_);
  }

  Features<T> features_;
  const Index channels_;
  const bool locking_;
  const Grid<T> sums_, sines_;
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
