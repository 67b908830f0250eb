// Normal draws that depend on the seed, row and position alone. The layout of counters and
// words is specified by railkern/ops/sensor_perturb/philox.py.
#pragma once

#include "core/elementary.h"
#include "core/memory.h"

namespace railkern {

template <class T>
class NormalDraws {
 public:
  NormalDraws(std::uint64_t seed, std::uint32_t stream, Index count)
      : seed_(seed), stream_(stream), count_(round_up(count, kPerBlock)), draws_(count_) {}

  // The row's draws, valid until the next call.
  const T* of_row(std::uint64_t row) {
    // Two short loops overlap their iterations far better than one long one.
    T* const draws = draws_;
    for (Index i = 0; i < count_; i += kPerBlock) uniforms(row, i, draws + i);
    for (Index i = 0; i < count_; i += 2 * kLanes<T>) box_muller(draws + i);
    return draws;
  }

 private:
  // A 32-bit word in the low half of each lane. Multiplying ignores the high half.
  using Words = Vec<std::uint64_t>;
  static constexpr int kRounds = 7, kPerBlock = 4 * kLanes<std::uint64_t>;

  // Writes alternate vectors of radius words and angle words, each from 0 to 2^24.
  RAILKERN_INLINE void uniforms(std::uint64_t row, Index position, T* out) const {
    Words c0 = lane_numbers<std::uint64_t>() + position / 4, c1 = splat<std::uint64_t>(stream_);
    Words c2 = splat(row), c3 = splat(row >> 32);
    RAILKERN_UNROLL
    for (std::uint64_t round = 0; round < kRounds; ++round) {
      const Words p0 = widening_multiply(c0, 0xD2511F53), p1 = widening_multiply(c2, 0xCD9E8D57);
      c0 = (p1 >> 32) ^ c1 ^ (seed_ + round * 0x9E3779B9);
      c2 = (p0 >> 32) ^ c3 ^ ((seed_ >> 32) + round * 0xBB67AE85);
      c1 = p1;
      c3 = p0;
    }
    store_top_bits(c0, c2, out);
    store_top_bits(c1, c3, out + kLanes<T>);
  }

  RAILKERN_INLINE static void store_top_bits(Words first, Words second, T* out) {
    const auto words = Vec<std::uint32_t>((first & 0xFFFFFFFF) | (second << 32));
    using Converted = Vec<T, kVectorBytes * sizeof(T) / 4>;
    const Converted values = __builtin_convertvector(Vec<std::int32_t>(words >> 8), Converted);
    for (std::size_t part = 0; part < sizeof(T) / 4; ++part) {
      store(out + 2 * part * kLanes<T>,
            load(reinterpret_cast<const T*>(&values) + part * kLanes<T>));
    }
  }

  RAILKERN_INLINE static void box_muller(T* pair) {
    constexpr T unit = 1.0 / (1 << 24);
    const Vec<T> square = -2 * log(load(pair) * unit + unit);
    const Vec<T> radius = sizeof(T) == 4 ? square * inverse_sqrt(square) : sqrt(square);
    const auto [cos, sin] = polar(radius, load(pair + kLanes<T>) * (2 * unit));
    store(pair, interleave<0>(cos, sin));
    store(pair + kLanes<T>, interleave<1>(cos, sin));
  }

  const std::uint64_t seed_;
  const std::uint32_t stream_;
  const Index count_;
  Buffer<T> draws_;
};

}  // namespace railkern
