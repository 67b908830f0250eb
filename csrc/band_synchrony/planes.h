// What the measures read of each row's analytic signal z, and the way back to z for a gradient.
#pragma once

#include <limits>

#include "core/pairs.h"
#include "kernels.h"

namespace railkern {

// Each row is first scaled to unit length. Its planes then hold z, or z's phasors, or those with
// the envelope and its standardised shape.
enum class Form { kScaled, kPhasors, kEnvelopes };
constexpr int planes_of(Form form) { return form == Form::kEnvelopes ? 4 : 2; }

template <class T>
constexpr T kRounding = 100 * std::numeric_limits<T>::epsilon();
// Equal phases sit on the kink of |sin|, where rounding must not pick a side.
template <class T>
constexpr T kKink = 2 * std::numeric_limits<T>::epsilon();

// v times the sign of `sign`, which counts as 0 within `dead` of it.
template <class V>
RAILKERN_INLINE V signed_as(V sign, V v, Scalar<V> dead = 0) {
  return abs(sign) > dead ? V(Bits<V>(v) ^ Bits<V>(sign) ^ Bits<V>(abs(sign))) : V{};
}

template <class V>
struct Sample {
  V re{}, im{}, size{}, shape{};

  V lead(const Sample& b) const { return im * b.re - re * b.im; }  // Im(this conj(b))
  void pull_lead(auto slope, const Sample& b) { im += slope * b.re, re -= slope * b.im; }
};

template <class T>
struct Planes {
  using V = Vec<T>;

  // From z in the first two planes. A row whose power is at most `silence` counts as constant.
  void describe(Index row, Index length, T silence) const {
    T *re = values[row], *im = re + pitch, *size = im + pitch, *shape = size + pitch;
    const T power = sum<T>(length, [=](auto v) { return v(re) * v(re) + v(im) * v(im); });
    const T alive = live[row] = power <= silence ? 0 : 1 + 0 * power;
    const T gain = gains[row] = alive ? alive / std::sqrt(power) : 0;
    each_vector<T>(length, [=, form = form, sized = keeps_sizes](auto v) {
      const V x = gain * v(re), y = gain * v(im), square = x * x + y * y;
      const Whole<T> all{v.at};  // stale padding could be subnormal, which is slow
      if (form == Form::kScaled) return all.set(re, x), all.set(im, y);
      const V inverse = inverse_sqrt(square);
      all.set(re, inverse == 0 ? splat(alive) : x * inverse), all.set(im, y * inverse);
      if (sized) all.set(size, square * inverse);
    });
    if (form != Form::kEnvelopes) return;
    T mean = sum_of(size, length) / length;
    mean += sum<T>(length, [=](auto v) { return v(size) - mean; }) / length;
    each_vector<T>(length, [=](auto v) { store(shape + v.at, v(size) - mean); });
    const T spread = std::sqrt(dot(shape, shape, length));
    shape_gains[row] = spread <= kRounding<T> ? 0 : 1 / spread;
    set_scaled(shape, shape_gains[row], shape, length);
  }

  // Replaces the gradient of a row's planes, `d`, with that of z.
  void pull_back(Index row, Index length, T* d) const {
    const T *re = values[row], *im = re + pitch, *size = im + pitch, *shape = size + pitch;
    T *d_re = d, *d_im = d + pitch, *d_size = d_im + pitch, *d_shape = d_size + pitch;
    const T gain = gains[row];
    if (form == Form::kScaled) {
      const T radial = dot(d_re, re, length) + dot(d_im, im, length);
      return each_vector<T>(length, [=](auto v) {
        v.set(d_re, gain * (v(d_re) - radial * v(re)));
        v.set(d_im, gain * (v(d_im) - radial * v(im)));
      });
    }
    const bool shaped = form == Form::kEnvelopes;
    const T mean = shaped ? sum_of(d_shape, length) / length : 0;
    const T radial = shaped ? dot(d_shape, shape, length) : 0, shape_gain = shape_gains[row];
    each_vector<T>(length, [=](auto v) {
      const V x = v(re), y = v(im), zero{};
      const V outward =
          shaped ? v(d_size) + shape_gain * (v(d_shape) - mean - radial * v(shape)) : zero;
      const V around = (x * v(d_im) - y * v(d_re)) / v(size);
      v.set(d_re, v(size) == 0 ? zero : gain * (outward * x - around * y));
      v.set(d_im, v(size) == 0 ? zero : gain * (outward * y + around * x));
    });
  }

  const Form form;
  const bool keeps_sizes;
  const Index rows, pitch;
  const Grid<T> values{rows, pitch * std::max(planes_of(form), 2 + keeps_sizes)};
  // `live` is 0 for a constant row, NaN for one that is not finite, and otherwise 1.
  const Buffer<T> live{rows}, gains{rows}, shape_gains{rows};
};

}  // namespace railkern
