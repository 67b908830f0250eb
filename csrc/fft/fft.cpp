// Picks the route for a length.
#include "fft/fft.h"

#include "fft/across_rows.h"
#include "fft/chirp.h"
#include "fft/within_row.h"

namespace railkern {
namespace {

// Past this, a row in every lane overflows the second-level cache.
constexpr Index kLongRow = 131072 / kVectorBytes;

bool is_smooth(Index length, int largest_prime) {
  length >>= std::countr_zero(std::uint64_t(length));
  for (int factor = 3; factor <= largest_prime && length > 1; factor += 2) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

// Compares the shares of the lanes that the two direct routes would keep busy.
template <class T>
bool goes_across_rows(Index length, Index rows) {
  const double across = double(rows) / round_up(rows, kLanes<T>) * (length > kLongRow ? 0.4 : 1);
  const double within = double(phases_of<T>(length)) / kLanes<T> * (length > 512 ? 1 : 0.7);
  return across > within;
}

}  // namespace

template <class T>
bool RealFft<T>::is_direct(Index length) {
  const bool fills_lanes = length <= 8 * kLongRow || 4 * phases_of<T>(length) >= kLanes<T>;
  return fills_lanes && is_smooth(length, kLargestRadix);
}

template <class T>
Index RealFft<T>::next_fast_length(Index length) {
  Index vectors = ceil_div(length, kLanes<T>);
  while (!is_smooth(vectors, 7)) ++vectors;
  return vectors * kLanes<T>;
}

template <class T>
Index RealFft<T>::batch_size(Index length, Index rows) {
  if (!is_direct(length)) length = Chirp<T>::padded_length(length);
  return goes_across_rows<T>(length, rows) ? std::min<Index>(rows, kLanes<T>) : 1;
}

template <class T>
std::unique_ptr<RealFft<T>> RealFft<T>::make(Index length, Index rows) {
  const Index batch = batch_size(length, rows);
  if (!is_direct(length)) return std::make_unique<Chirp<T>>(length, batch, rows);
  if (goes_across_rows<T>(length, rows)) return std::make_unique<AcrossRows<T>>(length, batch);
  return std::make_unique<WithinRow<T>>(length);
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

template class RealFft<float>;
template class RealFft<double>;

}  // namespace railkern
