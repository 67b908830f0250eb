#include <array>

#include "fft/hilbert.h"
#include "kernels.h"

namespace railkern {
namespace {

// The two vectors of a complex array that hold the positions of v.
template <class T>
RAILKERN_INLINE std::array<Whole<T>, 2> complex_halves(Whole<T> v) {
  return {{{2 * v.at}, {2 * v.at + kLanes<T>}}};
}
template <class T>
RAILKERN_INLINE std::array<Tail<T>, 2> complex_halves(Tail<T> v) {
  const int first = std::min(2 * v.count, kLanes<T>);
  return {{{2 * v.at, first}, {2 * v.at + first, 2 * v.count - first}}};
}

}  // namespace

template <class T>
void analytic_signal(Signals<T> in, T* out, int threads) {
  const Index length = in.length;
  each_hilbert_batch<T>(length, in.rows, in.rows, threads,
                        [=](auto& hilbert, Index first, Index rows) {
                          hilbert.transform({in.x + first * length, length}, rows);
                          for (Index r = 0; r < rows; ++r) {
                            const T *x = in.x + (first + r) * length, *turned = hilbert.rows()[r];
                            const T size = hilbert.centring(r).size;
                            T* z = out + 2 * (first + r) * length;
                            each_vector<T>(length, [=](auto v) {
                              const auto [low, high] = complex_halves(v);
                              const Vec<T> re = v(x), im = size * v(turned);
                              low.set(z, interleave<0>(re, im));
                              high.set(z, interleave<1>(re, im));
                            });
                          }
                        });
}

// The transform's adjoint is its negative.
template <class T>
void analytic_signal_backward(Signals<T> in, const T* d_out, T* d_x, int threads) {
  const Index length = in.length;
  each_hilbert_batch<T>(
      length, in.rows, in.rows, threads, [=](auto& hilbert, Index first, Index rows) {
        const Matrix<T> turned = hilbert.rows(), d_rows{d_x + first * length, length};
        for (Index r = 0; r < rows; ++r) {
          const T* d_z = d_out + 2 * (first + r) * length;
          each_vector<T>(length, [=](auto v) {
            const auto [low, high] = complex_halves(v);
            v.set(d_rows[r], deinterleave<0>(low(d_z), high(d_z)));
            v.set(turned[r], deinterleave<1>(low(d_z), high(d_z)));
          });
        }
        hilbert.transform(turned, rows);
        for (Index r = 0; r < rows; ++r) {
          add_scaled(d_rows[r], -hilbert.centring(r).size, turned[r], length);
        }
      });
}

template void analytic_signal(Signals<float>, float*, int);
template void analytic_signal(Signals<double>, double*, int);
template void analytic_signal_backward(Signals<float>, const float*, float*, int);
template void analytic_signal_backward(Signals<double>, const double*, double*, int);

}  // namespace railkern
