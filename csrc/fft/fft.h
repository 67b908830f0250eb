// Real FFTs of any length, on a batch of rows that stays in cache. One object serves one thread.
#pragma once

#include <memory>
#include <vector>

#include "core/centre.h"
#include "core/parallel.h"
#include "kernels.h"

namespace railkern {

// Taper k is k + 1 halves of a sine wave.
template <class T>
struct Tapers {
  Tapers(Index length, Index count);

  const Index count;
  // A row for each taper. An offset goes through these spectra, so that it costs no digits.
  std::vector<std::vector<T>> samples, re, im;
};

// A small offset costs no digits, and is quicker left in the samples. For scalars or vectors.
RAILKERN_INLINE auto is_small(auto level, auto gain) { return (level <= gain) & (-level <= gain); }

// How a kernel reads the spectra, which decides what it costs to keep one row in each lane.
enum class Access {
  kAsRows,
  kSeldom,  // it mostly calls turn() or tapered_power()
  kWoven,   // re, im and signal are one strand of core/weave.h, if is_woven() says so
};

struct FftJob {
  Index length, rows;  // the rows in all
  Access access = Access::kAsRows;
};

template <class T>
class RealFft {
 public:
  // The fastest route for the job. The choice ignores the thread count.
  static std::unique_ptr<RealFft> make(FftJob job);
  static Index batch_size(FftJob job);
  static bool is_woven(FftJob job);
  static double cost(FftJob job);  // of one row, in cycles
  static Index next_fast_length(Index length);

  virtual ~RealFft() = default;

  // Rows shorter than `length` are padded with zeros, and may lie in `signal`. Nothing normalises.
  virtual void forward(const Batch<T>& rows) = 0;  // fills re and im
  virtual void inverse(Index rows) = 0;            // fills signal, and overwrites re and im

  // Fills signal with the rows, each bin k multiplied by -i gain[k]. Also gives their former sums.
  virtual void turn(const Batch<T>& rows, const T* gain, T* sums);

  // Fills `out` with each bin's power summed over the tapers, of gain * row + level for each row.
  virtual void tapered_power(const Batch<T>& rows, const Tapers<T>& tapers, const T* gains,
                             const T* levels, Matrix<T> out);

  // Fills re and im for one of those tapers.
  void forward_tapered(const Batch<T>& rows, const Tapers<T>& tapers, Index taper, const T* gains,
                       const T* levels);

  const Index length, bins, batch;
  const Grid<T> signal, re, im;

 protected:
  RealFft(Index length, Index batch, Index weave = 1)
      : length(length),
        bins(length / 2 + 1),
        batch(batch),
        signal(ceil_div(batch, weave), length * weave),
        re(ceil_div(batch, weave), bins * weave),
        im(ceil_div(batch, weave), bins * weave) {}
};

// The work of a kernel around an FFT, in the units of threads_for.
constexpr double kWorkPerSample = 250;

// Gives each thread a worker from make(), and calls body(worker, first row, rows) on each batch.
template <class Make, class Body>
void each_batch(Index rows, Index length, Index batch, int threads, Make make, Body body) {
  threads = threads_for(kWorkPerSample * rows * length, threads);
  parallel_ranges(ceil_div(rows, batch), threads, [&](Index begin, Index end) {
    auto worker = make();
    for (Index first = begin * batch; first < std::min(end * batch, rows); first += batch) {
      body(worker, first, std::min(batch, rows - first));
    }
  });
}

// The same where each worker is Worker(in, settings...), around a RealFft for Worker::job(in).
template <class Worker, class T, class Body>
void each_fft_batch(Signals<T> in, int threads, Body body, auto... settings) {
  const auto make = [=] { return Worker(in, settings...); };
  each_batch(in.rows, in.length, RealFft<T>::batch_size(Worker::job(in)), threads, make, body);
}

}  // namespace railkern
