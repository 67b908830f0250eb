#include "core/matmul.h"
#include "core/transpose.h"
#include "synchrony/features.h"

namespace railkern {
namespace {

template <class T>
class SynchronyGradient {
 public:
  SynchronyGradient(Signals<T> in, Measure measure)
      : features_(in, measure, true),
        channels_(measure.channels),
        length_(in.length),
        locking_(measure.locking),
        d_pairs_(channels_, channels_),
        d_cos_(locking_ ? channels_ : 0, channels_),
        d_sin_(locking_ ? channels_ : 0, channels_),
        d_envelope_(features_.has_envelope ? features_.capacity : 0, length_),
        d_phase_(features_.has_phase ? features_.capacity : 0, length_) {}

  void run(Index first, Index windows, const T* d_out, T* d_x, int threads) {
    features_.compute(first * channels_, windows * channels_, threads);
    for (Index w = 0; w < windows; ++w) {
      symmetrise({d_out + (first + w) * channels_ * channels_, channels_});
      pull_back_pairs(w * channels_, threads);
    }
    const Matrix<T> d_rows{d_x + first * channels_ * length_, length_};
    features_.each_hilbert_batch(windows * channels_, threads,
                                 [&](auto& hilbert, Index row, Index n) {
                                   pull_back_rows(hilbert, row, n, d_rows.from(row));
                                 });
  }

 private:
  void symmetrise(Matrix<const T> d_out) {
    transpose_matrix<T>({d_out, channels_}, channels_, d_pairs_);
    for (Index i = 0; i < channels_; ++i) {
      add_scaled<T>(d_pairs_[i], 1, d_out[i], channels_);
      d_pairs_[i][i] = 0;
    }
  }

  void pull_back_pairs(Index row, int threads) {
    const Rows<T> rows{features_.planes.from(row), channels_};
    if (features_.has_envelope) {
      combine_rows(as_is<T>(d_pairs_, channels_), rows, length_, d_envelope_.from(row), threads);
    }
    if (!features_.has_phase) return;
    if (locking_) pull_back_modulus(rows, threads);
    const Matrix<const T> phasors = rows.matrix.from(0, features_.cos_at());
    threads = threads_for(4.0 * channels_ * channels_ * length_, threads);
    parallel_ranges(ceil_div(length_, kLanes<T>), threads, [&](Index begin, Index end) {
      each_vector<T>(begin * kLanes<T>, std::min(end * kLanes<T>, length_), [&](auto v) {
        each_row_tile<kRegisters / 8>(0, channels_, [&](Index i, auto count) {
          if (locking_) return pull_back_phases<count(), true>(phasors, i, v, d_phase_.from(row));
          pull_back_phases<count(), false>(phasors, i, v, d_phase_.from(row));
        });
      });
    });
  }

  // From the modulus of the mean phasor to its two parts.
  void pull_back_modulus(Rows<T> rows, int threads) {
    reduce_pairs<T>(PhaseLocking<T>{features_.pitch}, rows, rows, length_, Pairs::kAll,
                    {d_cos_, d_sin_}, threads);
    for (Index i = 0; i < channels_; ++i) {
      each_vector<T>(channels_, [&](auto v) {
        const Vec<T> cos = v(d_cos_[i]), sin = v(d_sin_[i]), modulus = sqrt(cos * cos + sin * sin);
        const Vec<T> gain = modulus == 0 ? Vec<T>{} : v(d_pairs_[i]) / modulus;
        v.set(d_cos_[i], gain * cos);
        v.set(d_sin_[i], gain * sin);
      });
    }
  }

  // The gradient of the phases of rows i to i + R at one vector of instants.
  template <int R, bool Locking, class Position>
  __attribute__((noinline)) void pull_back_phases(Matrix<const T> phasors, Index i, Position v,
                                                  Matrix<T> d_phase) const {
    using V = Vec<T>;
    const Index pitch = features_.pitch;
    // Equal phases sit on the kink of |sin|, where rounding must not pick a side.
    const T kink = 2 * std::numeric_limits<T>::epsilon() * (1 - features_.weight) / length_;
    V cos[R], sin[R], along_cos[R], along_sin[R];
    RAILKERN_UNROLL
    for (int r = 0; r < R; ++r) {
      cos[r] = v(phasors[i + r]);
      sin[r] = v(phasors[i + r] + pitch);
      along_cos[r] = along_sin[r] = V{};
    }
    for (Index j = 0; j < channels_; ++j) {
      const V c = v(phasors[j]), s = v(phasors[j] + pitch);
      RAILKERN_UNROLL
      for (int r = 0; r < R; ++r) {
        if constexpr (Locking) {
          const T d_cos = d_cos_[i + r][j], d_sin = d_sin_[i + r][j];
          along_cos[r] = along_cos[r] + d_sin * c + d_cos * s;
          along_sin[r] = along_sin[r] + d_sin * s - d_cos * c;
        } else {
          const V gap = sin[r] * c - cos[r] * s;
          const V signed_pull =
              V(Bits<V>(splat(d_pairs_[i + r][j])) ^ (Bits<V>(gap) ^ Bits<V>(abs(gap))));
          const V pull = abs(gap) > kink ? signed_pull : V{};
          along_cos[r] -= pull * c;
          along_sin[r] -= pull * s;
        }
      }
    }
    RAILKERN_UNROLL
    for (int r = 0; r < R; ++r)
      v.set(d_phase[i + r], cos[r] * along_cos[r] + sin[r] * along_sin[r]);
  }

  // From envelope and phase to the analytic signal, and through the transform to x.
  void pull_back_rows(Hilbert<T>& hilbert, Index first, Index count, Matrix<T> d_x) const {
    const bool has_envelope = features_.has_envelope, has_phase = features_.has_phase;
    const Matrix<T> turned = hilbert.rows();
    for (Index r = 0; r < count; ++r) {
      const Index row = first + r;
      const T *re = features_.analytic[row], *im = re + features_.pitch;
      const T *unit = features_.planes[row], gain = features_.rows[row].envelope_gain;
      const T radial = has_envelope ? dot(d_envelope_[row], unit, length_) / features_.weight : 0;
      each_vector<T>(length_, [&](auto v) {
        const Vec<T> zero{}, inverse = inverse_sqrt(v(re) * v(re) + v(im) * v(im));
        const Vec<T> cos = v(re) * inverse, sin = v(im) * inverse;
        const Vec<T> outward =
            has_envelope ? gain * (v(d_envelope_[row]) - radial * v(unit)) : zero;
        const Vec<T> around = has_phase ? v(d_phase_[row]) * inverse : zero;
        v.set(d_x[r], outward * cos - around * sin);
        v.set(turned[r], outward * sin + around * cos);
      });
    }
    hilbert.transform(turned, count);
    for (Index r = 0; r < count; ++r) {
      const T mean = sum_of(d_x[r], length_) / length_, size = hilbert.centring(r).size;
      const T shrink = 1 / features_.rows[first + r].size;
      each_vector<T>(length_, [&](auto v) {
        v.set(d_x[r], (v(d_x[r]) - mean - size * v(turned[r])) * shrink);
      });
    }
  }

  Features<T> features_;
  const Index channels_, length_;
  const bool locking_;
  const Grid<T> d_pairs_, d_cos_, d_sin_, d_envelope_, d_phase_;
};

}  // namespace

template <class T>
void synchrony_backward(Signals<T> in, Measure measure, const T* d_out, T* d_x, int threads) {
  each_group<SynchronyGradient<T>>(in, measure, threads,
                                   [=](auto& worker, Index first, Index n, int inner) {
                                     worker.run(first, n, d_out, d_x, inner);
                                   });
}

template void synchrony_backward(Signals<float>, Measure, const float*, float*, int);
template void synchrony_backward(Signals<double>, Measure, const double*, double*, int);

}  // namespace railkern
