// Normal draws that depend on the seed, row and position alone. The layout of counters and
// words is specified by railkern/ops/sensor_perturb/philox.py.
#pragma once

#include "core/elementary.h"
#include "core/loops.h"

namespace railkern {

// For the strands of core/weave.h.
template <class T, int Ply>
class NormalDraws {
  static_assert(Ply == 1 || sizeof(T) == 4, "a woven lane takes one 32-bit word");

 public:
  // `count` is the number of draws in a row.
  NormalDraws(std::uint64_t seed, std::uint32_t stream, Index count)
      : stream_(splat<std::uint64_t>(stream)), count_(count * Ply) {
    for (std::uint64_t round = 0; round < kRounds; ++round) {
      keys_[round] = {splat(seed + round * 0x9E3779B9), splat((seed >> 32) + round * 0xBB67AE85)};
    }
  }

  // Calls use(s, v, draws) on the vectors of each strand s, of which the first starts with row
  // `first`. It may leave out any vector for which wanted(s, v) is false.
  void each(std::uint64_t first, Index strands, auto wanted, auto use) {
    int blocks = 0;
    const auto flush = [&] {
      draw(first, blocks);
      for (int n = 0; n < blocks; ++n) {
        const auto [s, at] = places_[n];
        const T* const draws = draws_ + n * kPerBlock;
        in_block(at, [&, s = s, at = at](auto v) { use(s, v, load(draws + (v.at - at))); });
      }
      blocks = 0;
    };
    for (Index s = 0; s < strands; ++s) {
      for (Index at = 0; at < count_; at += kPerBlock) {
        bool is_wanted = false;
        in_block(at, [&](auto v) { is_wanted |= wanted(s, v); });
        places_[blocks] = {s, at};
        blocks += is_wanted;
        if (blocks == kBlocks) flush();
      }
    }
    flush();
  }

  void each(std::uint64_t first, Index strands, auto use) {
    each(first, strands, [](Index, auto) { return true; }, use);
  }

 private:
  // A 32-bit word in the low half of each lane. Multiplying ignores the high half.
  using Words = Vec<std::uint64_t>;
  // A chain is a vector of counters on its way through Philox. A block of draws takes one, or if
  // woven one for the even rows and one for the odd. So many blocks go together as fill the
  // registers.
  static constexpr int kRounds = 7, kChains = Ply == 1 ? 1 : 2, kTogether = Ply == 1 ? 3 : 2;
  static constexpr int kPerBlock = 4 * kChains * kLanes<std::uint64_t>, kBlocks = 48 / kChains;
  static constexpr T kUnit = 1.0 / (1 << 24);

  struct Place {
    Index strand, at;
  };
  struct Chain {
    Words c0, c1, c2, c3;
  };

  RAILKERN_INLINE void in_block(Index at, auto body) const {
    if (at + kPerBlock > count_) return each_vector<T>(at, count_, body);
    RAILKERN_UNROLL
    for (int i = 0; i < kPerBlock; i += kLanes<T>) body(Whole<T>{at + i});
  }

  // Each stage is one long chain. In short loops of their own, many chains overlap.
  __attribute__((noinline)) void draw(std::uint64_t first, int blocks) {
    T* const end = draws_ + blocks * kPerBlock;
    for (int n = 0; n < blocks; n += kTogether)
      uniforms(first, places_ + n, draws_ + n * kPerBlock);
    for (T* pair = draws_; pair < end; pair += 2 * kLanes<T>) {
      store(pair, -2 * log(load(pair) * kUnit + kUnit));
    }
    for (T* pair = draws_; pair < end; pair += 2 * kLanes<T>) box_muller(pair);
  }

  // Writes alternate vectors of radius words and angle words, each from 0 to 2^24.
  RAILKERN_INLINE void uniforms(std::uint64_t first, const Place* places, T* out) const {
    const Words lanes = lane_numbers<std::uint64_t>();
    Chain chains[kTogether * kChains];
    RAILKERN_UNROLL
    for (int n = 0; n < kTogether * kChains; ++n) {
      const Place place = places[n / kChains];
      const Words row =
          Ply == 1 ? splat<std::uint64_t>(place.strand) + first : 2 * lanes + (first + n % 2);
      const Words block = splat<std::uint64_t>(place.at) / (4 * Ply) + (Ply == 1 ? lanes : Words{});
      chains[n] = {block, stream_, row, row >> 32};
    }
    RAILKERN_UNROLL
    for (const auto& [k0, k1] : keys_) {
      RAILKERN_UNROLL
      for (auto& [c0, c1, c2, c3] : chains) {
        const Words p0 = widening_multiply(c0, 0xD2511F53), p1 = widening_multiply(c2, 0xCD9E8D57);
        c0 = (p1 >> 32) ^ (c1 ^ k0);
        c2 = (p0 >> 32) ^ (c3 ^ k1);
        c1 = p1;
        c3 = p0;
      }
    }
    RAILKERN_UNROLL
    for (int n = 0; n < kTogether; ++n, out += kPerBlock) {
      const Chain &a = chains[n * kChains], &b = chains[(n + 1) * kChains - 1];
      store_top_bits(a.c0, Ply == 1 ? a.c2 : b.c0, out);
      store_top_bits(a.c1, Ply == 1 ? a.c3 : b.c1, out + kLanes<T>);
      if (Ply == 1) continue;
      store_top_bits(a.c2, b.c2, out + 2 * kLanes<T>);
      store_top_bits(a.c3, b.c3, out + 3 * kLanes<T>);
    }
  }

  RAILKERN_INLINE static void store_top_bits(Words first, Words second, T* out) {
    using Halves = Vec<std::uint32_t>;
    const Halves words =
        shuffle_cells<[](int i) { return i % 2 * 4 + i; }>(Halves(first), Halves(second << 32));
    using Converted = Vec<T, kVectorBytes * sizeof(T) / 4>;
    const Converted values = __builtin_convertvector(Vec<std::int32_t>(words >> 8), Converted);
    for (std::size_t part = 0; part < sizeof(T) / 4; ++part) {
      store(out + 2 * part * kLanes<T>,
            load(reinterpret_cast<const T*>(&values) + part * kLanes<T>));
    }
  }

  RAILKERN_INLINE static void box_muller(T* pair) {
    const Vec<T> radius = sqrt(load(pair));
    const auto [cos, sin] = polar(radius, load(pair + kLanes<T>) * (2 * kUnit));
    store(pair, Ply == 1 ? interleave<0>(cos, sin) : cos);
    store(pair + kLanes<T>, Ply == 1 ? interleave<1>(cos, sin) : sin);
  }

  const Words stream_;
  const Index count_;
  std::array<Words, 2> keys_[kRounds];
  Place places_[kBlocks] = {};
  alignas(kVectorBytes) T draws_[kBlocks * kPerBlock];
};

}  // namespace railkern
