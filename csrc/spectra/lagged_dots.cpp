// A run of samples is laid out once, and serves the products of every lag while it is in cache.
#include "core/matmul.h"
#include "kernels.h"

namespace railkern {

template <class T>
void lagged_dots(Signals<T> in, Index channels, Index lags, T* out, int threads) {
  constexpr Index kRun = 1024 / sizeof(T);
  const Index runs = in.length - lags;
  std::fill_n(out, (lags + 1) * channels * channels, 0);
  threads = threads_for(2.0 * in.rows * runs * channels * (lags + 1), threads);
  parallel_ranges(channels, threads, [&](Index top, Index bottom) {
    Columns<T> earlier(channels, kRun);
    for (Index row = 0; row < in.rows; row += channels) {
      for (Index t = 0; t < runs; t += kRun) {
        const Matrix<const T> x{in.x + row * in.length + t, in.length};
        earlier.length = std::min(kRun, runs - t);
        earlier.set({x, channels});
        for (Index lag = 0; lag <= lags; ++lag) {
          dot_columns<T>({x.from(top, lag), bottom - top}, earlier,
                         {out + (lag * channels + top) * channels, channels}, 1, Into::kAdd);
        }
      }
    }
  });
}

template void lagged_dots(Signals<float>, Index, Index, float*, int);
template void lagged_dots(Signals<double>, Index, Index, double*, int);

}  // namespace railkern
