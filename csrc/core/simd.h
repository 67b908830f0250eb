// Vectors as wide as the instruction set being compiled for. All intrinsics are in this file.
#pragma once

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "core/index.h"

#if defined(__SSE2__)
#include <immintrin.h>
#endif

#define RAILKERN_INLINE inline __attribute__((always_inline))
#define RAILKERN_LAMBDA __attribute__((always_inline))
#define RAILKERN_UNROLL _Pragma("GCC unroll 32")

namespace railkern {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64, kRegisters = 32;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32, kRegisters = 16;
#elif defined(__aarch64__)
constexpr int kVectorBytes = 16, kRegisters = 32;
#else
constexpr int kVectorBytes = 16, kRegisters = 16;
#endif

template <class T, int Bytes>
struct VectorOf {
  typedef T type __attribute__((vector_size(Bytes)));
};
template <class T, int Bytes = kVectorBytes>
using Vec = typename VectorOf<T, Bytes>::type;
template <class V>
using Scalar = std::remove_cvref_t<decltype(std::declval<V>()[0])>;
template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);
template <class T>
using Unsigned = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
template <class V>
using Bits = Vec<Unsigned<Scalar<V>>>;

// Lane i of the result is lane Pick(i) of a followed by b.
template <auto Pick, class V>
RAILKERN_INLINE V shuffle(V a, V b) {
  return [&]<int... I>(std::integer_sequence<int, I...>) RAILKERN_LAMBDA {
    return __builtin_shufflevector(a, b, Pick(I)...);
  }(std::make_integer_sequence<int, kLanes<Scalar<V>>>{});
}

template <class T>
RAILKERN_INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};
}

template <class T>
RAILKERN_INLINE Vec<T> lane_numbers() {
  return []<int... I>(std::integer_sequence<int, I...>) RAILKERN_LAMBDA {
    return Vec<T>{T(I)...};
  }(std::make_integer_sequence<int, kLanes<T>>{});
}

template <class T>
RAILKERN_INLINE Vec<T> load(const T* from) {
  Vec<T> v;
  std::memcpy(&v, from, sizeof v);
  return v;
}

template <class T>
RAILKERN_INLINE void store(T* to, Vec<T> v) {
  // Unlike memcpy, this store is known not to change pointers or sizes.
  typedef T Unaligned __attribute__((vector_size(kVectorBytes), aligned(sizeof(T))));
  *reinterpret_cast<Unaligned*>(to) = v;
}

// Keeps a loaded vector in its register, where GCC would load it again for each use.
template <class V>
RAILKERN_INLINE V held(V v) {
#if defined(__SSE2__)
  asm("" : "+v"(v));
#endif
  return v;
}

// Starts loading the cache line `ahead` bytes on, which need not exist.
RAILKERN_INLINE void prefetch(const void* from, Index ahead) {
  __builtin_prefetch(reinterpret_cast<const void*>(std::uintptr_t(from) + ahead), 0, 2);
}

template <class T>
RAILKERN_INLINE auto first_lanes(int count) {
  using Signed = std::make_signed_t<Unsigned<T>>;
  return lane_numbers<Signed>() < Signed(count);
}

// Sanitizers cannot see into masked moves, so their builds take the portable form.
#if defined(__AVX2__) && !defined(__SANITIZE_ADDRESS__)
#define RAILKERN_MASKED_MOVES
#endif

// The first `count` lanes, then zeros. No memory past them is touched.
template <class T>
RAILKERN_INLINE Vec<T> load_first(const T* from, int count) {
#if defined(RAILKERN_MASKED_MOVES) && defined(__AVX512F__)
  if constexpr (sizeof(T) == 4) return _mm512_maskz_loadu_ps((1u << count) - 1, from);
  if constexpr (sizeof(T) == 8) return _mm512_maskz_loadu_pd((1u << count) - 1, from);
#elif defined(RAILKERN_MASKED_MOVES)
  if constexpr (sizeof(T) == 4) return _mm256_maskload_ps(from, __m256i(first_lanes<T>(count)));
  if constexpr (sizeof(T) == 8) return _mm256_maskload_pd(from, __m256i(first_lanes<T>(count)));
#else
  Vec<T> v{};
  for (int i = 0; i < kLanes<T>; ++i) v[i] = i < count ? from[i] : 0;
  return v;
#endif
}

template <class T>
RAILKERN_INLINE void store_first(T* to, Vec<T> v, int count) {
#if defined(RAILKERN_MASKED_MOVES) && defined(__AVX512F__)
  if constexpr (sizeof(T) == 4) _mm512_mask_storeu_ps(to, (1u << count) - 1, v);
  if constexpr (sizeof(T) == 8) _mm512_mask_storeu_pd(to, (1u << count) - 1, v);
#elif defined(RAILKERN_MASKED_MOVES)
  // AVX2's own masked store takes AMD processors some twenty cycles.
  if (count == kLanes<T>) return store(to, v);
  const int bytes = count * sizeof(T);
  auto* at = reinterpret_cast<char*>(to);
  __m128i rest = _mm256_castsi256_si128(__m256i(v));
  if (bytes & 16) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(at), rest);
    rest = _mm256_extracti128_si256(__m256i(v), 1);
  }
  if (bytes & 8) {
    _mm_storeu_si64(at + (bytes & 16), rest);
    rest = _mm_unpackhi_epi64(rest, rest);
  }
  if (bytes & 4) _mm_storeu_si32(at + (bytes & 24), rest);
#else
  for (int i = 0; i < kLanes<T>; ++i) {
    if (i < count) to[i] = v[i];
  }
#endif
}

template <class V>
RAILKERN_INLINE V sqrt(V v) {
  [[maybe_unused]] constexpr bool single = sizeof(Scalar<V>) == 4;
#if defined(__AVX512F__)
  return single ? V(_mm512_sqrt_ps(__m512(v))) : V(_mm512_sqrt_pd(__m512d(v)));
#elif defined(__AVX2__)
  return single ? V(_mm256_sqrt_ps(__m256(v))) : V(_mm256_sqrt_pd(__m256d(v)));
#elif defined(__SSE2__)
  return single ? V(_mm_sqrt_ps(__m128(v))) : V(_mm_sqrt_pd(__m128d(v)));
#else
  for (int i = 0; i < kLanes<Scalar<V>>; ++i) v[i] = std::sqrt(v[i]);
  return v;
#endif
}

// 1 / sqrt(v) to about one rounding, and 0 where v is 0 or subnormal.
template <class V>
RAILKERN_INLINE V inverse_sqrt(V v) {
  const auto vanishes = v < std::numeric_limits<Scalar<V>>::min();
#if defined(__AVX2__)
  if constexpr (sizeof(Scalar<V>) == 4) {
#if defined(__AVX512F__)
    const V guess = _mm512_rsqrt14_ps(v);
#else
    const V guess = _mm256_rsqrt_ps(v);
#endif
    return vanishes ? V{} : guess + 0.5f * guess * (1 - v * guess * guess);
  }
#endif
  return vanishes ? V{} : 1 / sqrt(v);
}

inline bool has_bfloat16_products() {
#if defined(__AVX512F__)
  return __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

// Adds to each lane both products of a pair of bfloat16 values. Only if has_bfloat16_products().
template <class V>
RAILKERN_INLINE V add_bfloat16_products(V sum, [[maybe_unused]] V a, [[maybe_unused]] V b) {
#if defined(__AVX512F__)
  // Written out, because the intrinsic would need the extension throughout the module.
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#endif
  return sum;
}

// The lanes of a and then those of b, rounded to bfloat16. Only if has_bfloat16_products().
template <class V>
RAILKERN_INLINE V to_bfloat16(V a, [[maybe_unused]] V b) {
#if defined(__AVX512F__)
  asm("vcvtne2ps2bf16 %0, %1, %0" : "+v"(a) : "v"(b));
#endif
  return a;
}

// The 64-bit products of each lane's low 32 bits with `factor`.
RAILKERN_INLINE Vec<std::uint64_t> widening_multiply(Vec<std::uint64_t> v, std::uint32_t factor) {
  const auto factors = splat<std::uint64_t>(factor);
#if defined(__AVX512F__)
  return Vec<std::uint64_t>(_mm512_mul_epu32(__m512i(v), __m512i(factors)));
#elif defined(__AVX2__)
  return Vec<std::uint64_t>(_mm256_mul_epu32(__m256i(v), __m256i(factors)));
#elif defined(__SSE2__)
  return Vec<std::uint64_t>(_mm_mul_epu32(__m128i(v), __m128i(factors)));
#else
  return (v & 0xFFFFFFFF) * factors;
#endif
}

// Pairs of 16-bit integers, one pair in each float's place. Only if kHasShortProducts.
#if defined(__AVX2__)
constexpr bool kHasShortProducts = true;

// Rounds both, which must fit.
RAILKERN_INLINE Vec<float> short_pairs(Vec<float> low, Vec<float> high) {
  constexpr float rounder = 3 << 22;  // adding it leaves the nearest integer in the low bits
  using Words = Vec<std::uint32_t>;
  using Halves = Vec<std::int16_t>;
  return Vec<float>(shuffle<[](int i) { return i + i % 2 * kLanes<std::int16_t>; }>(
      Halves(low + rounder), Halves(Words(high + rounder) << 16)));
}

// |a.low * b.low + a.high * b.high|
RAILKERN_INLINE Vec<std::uint32_t> absolute_short_products(Vec<float> a, Vec<float> b) {
#if defined(__AVX512F__)
  return Vec<std::uint32_t>(_mm512_abs_epi32(_mm512_madd_epi16(__m512i(a), __m512i(b))));
#else
  return Vec<std::uint32_t>(_mm256_abs_epi32(_mm256_madd_epi16(__m256i(a), __m256i(b))));
#endif
}
#else
constexpr bool kHasShortProducts = false;
Vec<float> short_pairs(Vec<float>, Vec<float>);
Vec<std::uint32_t> absolute_short_products(Vec<float>, Vec<float>);
#endif

// a * b - c with one rounding, in float32 at least.
template <class V>
RAILKERN_INLINE V multiply_subtract(V a, Scalar<V> b, V c) {
#if defined(__FMA__) || defined(__aarch64__)
  return a * b - c;
#else
  for (int i = 0; i < kLanes<Scalar<V>>; ++i) a[i] = double(a[i]) * b - c[i];
  return a;
#endif
}

template <class V>
RAILKERN_INLINE V abs(V v) {
#if defined(__AVX512F__)
  // Unlike a bit mask, this stays off the multipliers' ports on AMD processors.
  if constexpr (sizeof(Scalar<V>) == 4) return _mm512_range_ps(v, v, 0b1011);
#endif
  return V(Bits<V>(v) & (~Unsigned<Scalar<V>>{} >> 1));
}

// Where either is NaN, these return b.
template <class V>
RAILKERN_INLINE V max(V a, V b) {
  return a > b ? a : b;
}
template <class V>
RAILKERN_INLINE V min(V a, V b) {
  return a < b ? a : b;
}

// a0 b0 a1 b1 ...: the first vector's worth if Half is 0, the second if it is 1.
template <int Half, class V>
RAILKERN_INLINE V interleave(V a, V b) {
  constexpr int lanes = kLanes<Scalar<V>>;
  return shuffle<[](int i) { return Half * lanes / 2 + i / 2 + i % 2 * lanes; }>(a, b);
}

// The even (Parity 0) or odd runs of a, then those of b.
template <int Parity, int Run = 1, class V>
RAILKERN_INLINE V deinterleave(V a, V b) {
  return shuffle<[](int i) { return (i / Run * 2 + Parity) * Run + i % Run; }>(a, b);
}

// A shuffle is quickest if it keeps every lane within its own cell of 16 bytes.
template <class V>
constexpr int kCell = 16 / sizeof(Scalar<V>);

// Lane i of each cell is lane Pick(i) of that cell of a followed by that of b.
template <auto Pick, class V>
RAILKERN_INLINE V shuffle_cells(V a, V b) {
  return shuffle<[](int i) {
    constexpr int cell = kCell<V>;
    return i / cell * cell + Pick(i % cell) % cell + Pick(i % cell) / cell * kLanes<Scalar<V>>;
  }>(a, b);
}

template <class V>
RAILKERN_INLINE V reverse(V v) {
  return shuffle<[](int i) { return kLanes<Scalar<V>> - 1 - i; }>(v, v);
}

// Transposes a square of vectors: it swaps ever smaller blocks across the diagonal, and then
// interleaves within cells.
template <class V, int N, int Block = N / 2>
RAILKERN_INLINE void transpose(V (&rows)[N]) {
  constexpr int cell = kCell<V>;
  RAILKERN_UNROLL
  for (int r = 0; r < N; ++r) {
    if (r & Block) continue;
    const V a = rows[r], b = rows[r | Block];
    if constexpr (Block >= cell) {
      rows[r] = shuffle<[](int i) { return i & Block ? N + i - Block : i; }>(a, b);
      rows[r | Block] = shuffle<[](int i) { return i & Block ? N + i : i + Block; }>(a, b);
    } else {
      rows[r] = shuffle_cells<[](int i) { return i / 2 + i % 2 * cell; }>(a, b);
      rows[r | Block] = shuffle_cells<[](int i) { return (cell + i) / 2 + i % 2 * cell; }>(a, b);
    }
  }
  if constexpr (Block > 1) transpose<V, N, Block / 2>(rows);
}

// Transposes the vectors get(0) to get(rows - 1), and hands put(i, column) the first `columns`.
template <class T, class Get, class Put>
RAILKERN_INLINE void transpose_square(Index rows, Index columns, Get get, Put put) {
  Vec<T> square[kLanes<T>];
  RAILKERN_UNROLL
  for (int i = 0; i < kLanes<T>; ++i) square[i] = i < rows ? get(i) : Vec<T>{};
  transpose(square);
  RAILKERN_UNROLL
  for (int i = 0; i < kLanes<T>; ++i) {
    if (i < columns) put(i, square[i]);
  }
}

template <class V, class Combine, int Step = kLanes<Scalar<V>> / 2>
RAILKERN_INLINE Scalar<V> fold_lanes(V v, Combine combine) {
  v = combine(v, shuffle<[](int i) { return i ^ Step; }>(v, v));
  if constexpr (Step > 1) return fold_lanes<V, Combine, Step / 2>(v, combine);
  return v[0];
}
template <class V>
RAILKERN_INLINE Scalar<V> sum_lanes(V v) {
  return fold_lanes(v, [](V a, V b) RAILKERN_LAMBDA { return a + b; });
}
template <class V>
RAILKERN_INLINE Scalar<V> max_lanes(V v) {
  return fold_lanes(v, [](V a, V b) RAILKERN_LAMBDA { return max(a, b); });
}

// Whether a comparison holds in any lane.
template <class Mask>
RAILKERN_INLINE bool any_lane(Mask mask) {
#if defined(__AVX512F__)
  return _mm512_test_epi32_mask(__m512i(mask), __m512i(mask));
#elif defined(__AVX2__)
  return _mm256_movemask_epi8(__m256i(mask));
#else
  return fold_lanes(mask, [](Mask a, Mask b) RAILKERN_LAMBDA { return a | b; });
#endif
}

// The lane sums of N vectors, in order, for about one addition each. `out` takes whole vectors.
template <class V, int N, int Width = kLanes<Scalar<V>>>
RAILKERN_INLINE void sum_lanes_of_each(const V (&v)[N], Scalar<V>* out) {
  if constexpr (Width == 1) {
    RAILKERN_UNROLL
    for (int i = 0; i < N; ++i) store(out + i * kLanes<Scalar<V>>, v[i]);
  } else {
    V halved[(N + 1) / 2];
    RAILKERN_UNROLL
    for (int i = 0; i < N; i += 2) {
      const V a = v[i], b = v[i + 1 < N ? i + 1 : i];
      if constexpr (Width > kVectorBytes / 16) {
        halved[i / 2] = shuffle_cells<[](int n) { return 2 * n; }>(a, b) +
                        shuffle_cells<[](int n) { return 2 * n + 1; }>(a, b);
      } else {
        halved[i / 2] = deinterleave<0, kCell<V>>(a, b) + deinterleave<1, kCell<V>>(a, b);
      }
    }
    sum_lanes_of_each<V, (N + 1) / 2, Width / 2>(halved, out);
  }
}

}  // namespace railkern
