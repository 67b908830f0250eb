// The analytic signals of a group of rows: complex rows as they are, or real ones in each band.
// With `as_spectra`, a band's bins stand in for its samples. By Parseval's theorem, sums of
// products are then the same, and they cost far less.
#pragma once

#include "band_synchrony/planes.h"
#include "core/matmul.h"
#include "core/weave.h"
#include "fft/complex.h"
#include "fft/fft.h"

namespace railkern {

template <class T>
class Source {
 public:
  using Parts = Complex<Matrix<T>>;

  Source(Banded<T> in, Index capacity, bool as_spectra)
      : in_(in),
        as_spectra_(as_spectra && in.gains),
        job_{in.length, capacity, as_spectra ? Access::kAsRows : Access::kWoven},
        ply_(RealFft<T>::is_woven(job_) ? kLanes<T> : 1),
        width_(in.gains ? (in.length / 2 + 1) * ply_ : 0),
        gains_(in.bands + 1, width_),
        spectra_(4 * ceil_div(capacity, ply_), width_),
        shrink_(capacity) {
    for (Index band = 0, bins = width_ / ply_; band < in.bands; ++band) {
      for (Index k = 0; k < bins; ++k)
        std::fill_n(gains_[band] + k * ply_, ply_, in.gains[band * bins + k]);
    }
    std::fill_n(gains_[in.bands], width_, T(1) / in.length);
  }

  void load(Index first_row, Index count, int threads) {
    first_ = first_row, count_ = count;
    if (!in_.gains) return;
    each_batch(threads, [&](RealFft<T>& fft, Index first, Index rows) {
      Batch<T> batch({in_.x + (first_ + first) * in_.length, in_.length}, rows, in_.length);
      fft.forward(batch.centre());
      for (Index r = 0; r < rows; ++r) {
        shrink_[first + r] = batch.centring[r].shrink;
        if (as_spectra_ && in_.length % 2 == 0) fft.re[r][width_ - 1] /= 2;  // it has no twin
      }
      multiply({fft.re, fft.im}, rows, gains_[in_.bands], width_, {1, 0}, spectra(first));
    });
  }

  // Returns the length of the rows that it wrote.
  Index read(Index band, Parts z, int threads) const {
    if (as_spectra_) {
      const auto [low, bins] = span(band);
      multiply(spectra(0, low), count_, gains_[band] + low, bins, {2, 0}, z);
      return bins;
    }
    for (Index r = 0, length = in_.length; !in_.gains && r < count_; ++r) {
      const T* x = in_.x + 2 * (first_ + r) * length;
      Vec<T> reach = splat(std::numeric_limits<T>::min());
      each_vector<T>(2 * length, [&](auto v) { reach = max(abs(v(x)), reach); });
      T* __restrict re = z.re[r], * __restrict im = z.im[r], by = shrink_[r] = 1 / max_lanes(reach);
      for (Index t = 0; t < length; ++t) re[t] = by * x[2 * t], im[t] = by * x[2 * t + 1];
    }
    if (!in_.gains) return in_.length;
    each_batch(threads, [&](RealFft<T>& fft, Index first, Index rows) {
      invert(fft, spectra(first), rows, gains_[band], {1, 0}, z.re.from(first));
      invert(fft, spectra(first), rows, gains_[band], {0, -1}, z.im.from(first));
    });
    return in_.length;
  }

  // Below this power, a band holds only the transform's rounding.
  T silence() const { return in_.gains ? kKink<T> * kKink<T> * (as_spectra_ ? 1 : in_.length) : 0; }

  // Takes the bands' gradients in turn, and fills d_x with the last.
  void pull_back(Index band, Parts d_z, T* d_x, int threads) const {
    for (Index r = 0, length = in_.length; !in_.gains && r < count_; ++r) {
      T* __restrict d = d_x + 2 * (first_ + r) * length, by = shrink_[r];
      for (Index t = 0; t < length; ++t)
        d[2 * t] = by * d_z.re[r][t], d[2 * t + 1] = by * d_z.im[r][t];
    }
    if (!in_.gains) return;
    if (band == 0) std::fill(d_spectra(0).re[0], spectra_[4 * ceil_div(job_.rows, ply_)], 0);
    if (const auto [low, bins] = span(band); as_spectra_) {
      multiply(d_z, count_, gains_[band] + low, bins, {1, 0}, d_spectra(0, low), Into::kAdd);
    }
    each_batch(threads, [&](RealFft<T>& fft, Index first, Index rows) {
      for (int part = 0; part < 2 && !as_spectra_; ++part) {
        fft.forward({(part ? d_z.im : d_z.re).from(first), rows, in_.length});
        multiply({fft.re, fft.im}, rows, gains_[band], width_, {T(!part), T(part)},
                 d_spectra(first), Into::kAdd);
      }
      if (band + 1 < in_.bands) return;
      invert(fft, d_spectra(first), rows, gains_[in_.bands], {1, 0}, d_z.re.from(first));
      for (Index r = first; r < first + rows; ++r) {
        set_scaled<T>(d_x + (first_ + r) * in_.length, shrink_[r], d_z.re[r], in_.length);
      }
    });
  }

 private:
  void each_batch(int threads, auto body) const {
    const auto make = [&] { return RealFft<T>::make(job_); };
    railkern::each_batch(count_, in_.length, RealFft<T>::batch_size(job_), threads, make,
                         [&](auto& fft, Index first, Index rows) { body(*fft, first, rows); });
  }

  // Spectra lie as the transform's own do, `ply_` rows to a strand. Their gradients follow them.
  Parts spectra(Index row, Index bin = 0, Index skipped = 0) const {
    const Index strands = ceil_div(job_.rows, ply_), at = skipped * strands + row / ply_;
    return {spectra_.from(at, bin), spectra_.from(at + strands, bin)};
  }
  Parts d_spectra(Index row, Index bin = 0) const { return spectra(row, bin, 2); }

  // A band's first bin, and how many it has.
  std::pair<Index, Index> span(Index band) const {
    Index low = 0, high = width_;
    while (low < high && gains_[band][low] == 0) ++low;
    while (low < high && gains_[band][high - 1] == 0) --high;
    return {low, high - low};
  }

  void multiply(Parts from, Index rows, const T* gain, Index width, Complex<T> turn, Parts to,
                Into into = Into::kReplace) const {
    for (Index s = 0; s < ceil_div(rows, ply_); ++s) {
      each_vector<T>(
          width, [=, re = from.re[s], im = from.im[s], to_re = to.re[s], to_im = to.im[s]](auto v) {
            auto z = Complex<Vec<T>>{v(gain) * v(re), v(gain) * v(im)} * turn;
            if (into == Into::kAdd) z += {v(to_re), v(to_im)};
            v.set(to_re, z.re), v.set(to_im, z.im);
          });
    }
  }

  void invert(RealFft<T>& fft, Parts from, Index rows, const T* gain, Complex<T> turn,
              Matrix<T> out) const {
    multiply(from, rows, gain, width_, turn, {fft.re, fft.im});
    fft.inverse(rows);
    if (ply_ > 1) Weave<T, kLanes<T>>::unweave(fft.signal, rows, in_.length, out);
    for (Index r = 0; ply_ == 1 && r < rows; ++r) std::copy_n(fft.signal[r], in_.length, out[r]);
  }

  const Banded<T> in_;
  const bool as_spectra_;
  const FftJob job_;
  const Index ply_, width_;
  const Grid<T> gains_, spectra_;  // the last gains are 1 / length
  const Buffer<T> shrink_;
  Index first_, count_;
};

}  // namespace railkern
