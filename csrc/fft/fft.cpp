// Picks the route for a length.
#include "fft/fft.h"

#include "fft/across_rows.h"
#include "fft/chirp.h"
#include "fft/within_row.h"

namespace railkern {
namespace {

enum class Kind { kAcrossRows, kWithinRow, kChirp };

struct Choice {
  Kind kind;
  double cost;  // of one row, in cycles
};

// What the arrays of a transform over so many vectors cost it, as they outgrow each cache.
double cache_factor(Index vectors) {
  const double bytes = 2.0 * vectors * kVectorBytes;
  return 1 + 0.1 * std::max(std::log2(bytes / (64 << 10)), 0.0);
}

// The numbers are cycles for each vector, from timings of all three routes on a Zen 3.
template <class T>
Choice cheapest(FftJob job, bool may_convolve = true) {
  constexpr double kChirping = 16, kCall = 150;
  const auto [length, rows, access] = job;
  const auto in_lanes = [](Index vectors, double extra) {
    return kCall + vectors * (lane_cost(vectors) + extra) * cache_factor(vectors);
  };
  const double batches = ceil_div(rows, kLanes<T>);
  const double transposing = access == Access::kAsRows ? 8 : 3;
  Choice best{Kind::kAcrossRows, in_lanes(length, transposing) * batches / rows};
  const auto consider = [&](Kind kind, double cost) {
    if (cost < best.cost) best = {kind, cost};
  };
  if (const int phases = phases_of<T>(length)) {
    const double joining = phases == kLanes<T> ? 7 : 13;
    consider(Kind::kWithinRow, kCall + in_lanes(length / phases, joining));
  }
  if (may_convolve) {
    const Index padded = Chirp<T>::padded_length(length);
    const double products = kChirping * padded / kLanes<T>;
    consider(Kind::kChirp, 4 * cheapest<T>({padded, rows}, false).cost + products);
  }
  return best;
}

template <class T>
Choice route(FftJob job) {
  struct Cached : Choice {
    Cached(Index length, Index rows, Index access)
        : Choice(cheapest<T>({length, rows, Access(access)})) {}
  };
  // A padded length must never be padded again.
  if (job.length == RealFft<T>::next_fast_length(job.length)) return cheapest<T>(job, false);
  return *cached_plan<Cached>(job.length, job.rows, Index(job.access));
}

}  // namespace

template <class T>
double RealFft<T>::cost(FftJob job) {
  return route<T>(job).cost;
}

template <class T>
Index RealFft<T>::next_fast_length(Index length) {
  return next_smooth(ceil_div(length, kLanes<T>)) * kLanes<T>;
}

template <class T>
Index RealFft<T>::batch_size(FftJob job) {
  const Kind kind = route<T>(job).kind;
  if (kind == Kind::kChirp) return batch_size({Chirp<T>::padded_length(job.length), job.rows});
  return kind == Kind::kAcrossRows ? std::min<Index>(job.rows, kLanes<T>) : 1;
}

template <class T>
bool RealFft<T>::is_woven(FftJob job) {
  return job.access == Access::kWoven && route<T>(job).kind == Kind::kAcrossRows;
}

template <class T>
std::unique_ptr<RealFft<T>> RealFft<T>::make(FftJob job) {
  const Kind kind = route<T>(job).kind;
  if (kind == Kind::kWithinRow) return std::make_unique<WithinRow<T>>(job.length);
  const Index batch = batch_size(job);
  if (kind == Kind::kChirp) return std::make_unique<Chirp<T>>(job.length, batch, job.rows);
  return std::make_unique<AcrossRows<T>>(job.length, batch, is_woven(job));
}

template <class T>
Tapers<T>::Tapers(Index length, Index count) : count(count) {
  const auto fft = RealFft<double>::make({length, 1});
  double* const taper = fft->signal[0];
  for (Index k = 1; k <= count; ++k) {
    for (Index t = 0; t < length; ++t)
      taper[t] = -root_of_unity<double>(k * (2 * t + 1), 4 * length).im;
    samples.emplace_back(taper, taper + length);
    fft->forward({fft->signal, 1, length});
    re.emplace_back(fft->re[0], fft->re[0] + fft->bins);
    im.emplace_back(fft->im[0], fft->im[0] + fft->bins);
  }
}

template <class T>
void RealFft<T>::forward_tapered(const Batch<T>& rows, const Tapers<T>& tapers, Index taper,
                                 const T* gains, const T* levels) {
  for (Index r = 0; r < rows.count; ++r) {
    const T gain = gains[r], level = is_small(levels[r], gain) ? levels[r] : 0;
    each_vector<T>(length, [=, centring = rows.centring[r], x = rows.x[r], to = signal[r],
                            weights = tapers.samples[taper].data()](auto v) {
      store(to + v.at, (gain * centring.apply(v(x)) + level) * v(weights));
    });
  }
  forward({signal, rows.count, length});
  for (Index r = 0; r < rows.count; ++r) {
    if (is_small(levels[r], gains[r])) continue;
    for (const auto& [to, of_offset] :
         {std::pair{re[r], tapers.re[taper].data()}, std::pair{im[r], tapers.im[taper].data()}}) {
      add_scaled(to, levels[r], of_offset, bins);
    }
  }
}

template <class T>
void RealFft<T>::tapered_power(const Batch<T>& rows, const Tapers<T>& tapers, const T* gains,
                               const T* levels, Matrix<T> out) {
  for (Index k = 0; k < tapers.count; ++k) {
    forward_tapered(rows, tapers, k, gains, levels);
    for (Index r = 0; r < rows.count; ++r) {
      each_vector<T>(bins, [=, to = out[r], real = re[r], imaginary = im[r]](auto v) {
        store(to + v.at, (k ? v(to) : Vec<T>{}) + v(real) * v(real) + v(imaginary) * v(imaginary));
      });
    }
  }
}

template <class T>
void RealFft<T>::turn(const Batch<T>& rows, const T* gain, T* sums) {
  forward(rows);
  for (Index r = 0; r < rows.count; ++r) {
    T *const real = re[r], *const imaginary = im[r];
    sums[r] = real[0];
    each_vector<T>(bins, [=](auto v) {
      const Vec<T> turned = v(gain) * v(imaginary);
      v.set(imaginary, -v(gain) * v(real));
      v.set(real, turned);
    });
  }
  inverse(rows.count);
}

template struct Tapers<float>;
template struct Tapers<double>;
template class RealFft<float>;
template class RealFft<double>;

}  // namespace railkern
