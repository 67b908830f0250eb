// Works on a few windows and one band at a time, which then stay in cache.
#include "band_synchrony/measures.h"
#include "band_synchrony/source.h"
#include "core/transpose.h"

namespace railkern {
namespace {

template <class T>
class Worker {
 public:
  Worker(Banded<T> in, const Coupling& measure, Index capacity, bool backward)
      : measure_(measure),
        channels_(in.channels),
        bands_(in.bands),
        source_(in, capacity, measure.name.ends_with("coherence")),
        planes_{form(), backward || form() == Form::kEnvelopes, capacity, row_pitch<T>(in.length)},
        d_planes_(backward ? capacity : 0, planes_.values.stride),
        sums_(kMostSums * channels_, channels_) {}

  // Fills `out`, or else d_x from d_out.
  void run(Index first, Index windows, T* out, const T* d_out, T* d_x, int threads) {
    const Index rows = windows * channels_, pitch = planes_.pitch;
    source_.load(first * channels_, rows, threads);
    for (Index band = 0; band < bands_; ++band) {
      const Index length =
          source_.read(band, {planes_.values, planes_.values.from(0, pitch)}, threads);
      const auto each_row = [&](auto body) {
        parallel_ranges(rows, threads_for(20.0 * rows * length, threads),
                        [&](Index row, Index end) {
                          for (; row < end; ++row) body(row);
                        });
      };
      each_row([&](Index row) { planes_.describe(row, length, source_.silence()); });
      d_planes_.fill(0);
      for (Index w = 0; w < windows; ++w) {
        const Index at = ((first + w) * bands_ + band) * channels_ * channels_;
        if (out) std::fill_n(out + at, channels_ * channels_, 0);
        each_term<T>(measure_, pitch, length, [&](auto term, T share) {
          if (out) return add_term(term, share, w * channels_, {out + at, channels_}, threads);
          pull_term(term, share, w * channels_, {d_out + at, channels_}, threads);
        });
        if (out) mirror_upper<T>({out + at, channels_}, channels_);
      }
      if (out) continue;
      each_row([&](Index row) { planes_.pull_back(row, length, d_planes_[row]); });
      source_.pull_back(band, {d_planes_, d_planes_.from(0, pitch)}, d_x, threads);
    }
  }

 private:
  static constexpr int kMostSums = OrthogonalEnvelope<T>::kSums;

  Form form() const {
    Form widest = Form::kScaled;
    each_term<T>(measure_, 0, 0, [&](auto term, T) { widest = std::max(widest, term.kForm); });
    return widest;
  }

  // Calls body(i, v, values, slopes) on each vector of the pairs.
  template <class Term>
  void each_pair(Term term, Index first, Pairs pairs, int threads, auto body) const {
    const Rows<T> rows{planes_.values.from(first), channels_};
    std::array<Matrix<T>, Term::kSums> sums;
    for (int s = 0; s < Term::kSums; ++s) sums[s] = sums_.from(s * channels_);
    reduce_pairs<T>(term, rows, rows, term.length, pairs, sums, threads);
    const T* live = planes_.live + first;
    for (Index i = 0; i < channels_; ++i) {
      each_vector<T>(pairs == Pairs::kUpper ? i + 1 : 0, channels_, [&](auto v) {
        Vec<T> totals[Term::kSums], slopes[Term::kSums]{};
        for (int s = 0; s < Term::kSums; ++s) totals[s] = v(sums[s][i]);
        body(i, v, live[i] * v(live) * term.value(totals, slopes), slopes);
      });
    }
  }

  void add_term(auto term, T share, Index first, Matrix<T> out, int threads) const {
    each_pair(term, first, Pairs::kUpper, threads, [&](Index i, auto v, Vec<T> value, auto) {
      v.add(out[i], share * min(splat<T>(1), max(splat<T>(-1), value)));
    });
    for (Index i = 0; i < channels_; ++i) out[i][i] = measure_.diagonal;
  }

  template <class Term>
  void pull_term(Term term, T share, Index first, Matrix<const T> d_out, int threads) const {
    const Grid<T> d_pairs(channels_, channels_);
    transpose_matrix<T>({d_out, channels_}, channels_, d_pairs);
    for (Index i = 0; i < channels_; ++i) d_pairs[i][i] = -d_out[i][i];
    // The slopes take the sums' place.
    each_pair(term, first, Pairs::kAll, threads, [&](Index i, auto v, Vec<T>, Vec<T>* slopes) {
      const Vec<T> d = share * (v(d_out[i]) + v(d_pairs[i]));
      for (int s = 0; s < Term::kSums; ++s) v.set(sums_[s * channels_ + i], d * slopes[s]);
    });
    threads = threads_for(4.0 * channels_ * channels_ * term.length, threads);
    parallel_ranges(ceil_div(term.length, kLanes<T>), threads, [&](Index begin, Index end) {
      // Rows are padded to whole vectors, and no lane affects another.
      for (Whole<T> v{begin * kLanes<T>}; v.at < end * kLanes<T>; v.at += kLanes<T>) {
        each_row_tile<std::max(Term::kRows, 2)>(
            0, channels_, [&](Index i, auto count) { pull_rows<count()>(term, first, i, v); });
      }
    });
  }

  // The gradient of the planes of rows i to i + R, at one vector of instants.
  template <int R, class Term>
  __attribute__((noinline, flatten)) void pull_rows(Term term, Index first, Index i, auto v) const {
    const Matrix<const T> rows = planes_.values.from(first), sums = sums_.from(i);
    Sample<Vec<T>> own[R], d[R];
    for (int r = 0; r < R; ++r) own[r] = term.load(rows[i + r], v);
    for (Index j = 0, channels = channels_; j < channels; ++j) {
      const auto other = term.load(rows[j], v);
      RAILKERN_UNROLL
      for (int r = 0; r < R; ++r) {
        T slopes[Term::kSums];
        for (int s = 0; s < Term::kSums; ++s) slopes[s] = sums[s * channels + r][j];
        term.pull(d[r], own[r], other, slopes);
      }
    }
    for (int r = 0; r < R; ++r) {
      const Vec<T> parts[] = {d[r].re, d[r].im, d[r].size, d[r].shape};
      for (int p = 0; p < Term::kPlanes; ++p)
        v.add(d_planes_[first + i + r] + p * term.pitch, parts[p]);
    }
  }

  const Coupling measure_;
  const Index channels_, bands_;
  Source<T> source_;
  const Planes<T> planes_;
  Grid<T> d_planes_;
  const Grid<T> sums_;
};

}  // namespace

template <class T>
void band_synchrony(Banded<T> in, Coupling measure, T* out, const T* d_out, T* d_x, int threads) {
  if (d_x && measure.name == "pli")
    return (void)std::fill_n(d_x, in.rows * in.length * (in.gains ? 1 : 2), 0);
  // Enough windows to fill the transform's lanes several times.
  const Index windows = in.rows / in.channels;
  const Index wanted = 4 * RealFft<T>::batch_size({in.length, in.rows, Access::kWoven});
  const Index group = std::clamp<Index>(wanted / in.channels, 1, windows),
              rows = group * in.channels;
  const double work = (kWorkPerSample + 2.0 * in.channels) * rows * in.length;
  share_out(
      ceil_div(windows, group), work * in.bands, threads, [&](Index begin, Index end, int inner) {
        Worker<T> worker(in, measure, rows, !out);
        for (Index first = begin * group; first < std::min(end * group, windows); first += group) {
          worker.run(first, std::min(group, windows - first), out, d_out, d_x, inner);
        }
      });
}

template void band_synchrony(Banded<float>, Coupling, float*, const float*, float*, int);
template void band_synchrony(Banded<double>, Coupling, double*, const double*, double*, int);

}  // namespace railkern
