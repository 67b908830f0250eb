// Vector loops over arrays of any length. A body is written once, and receives the position
// either as a whole vector or as the masked tail.
#pragma once

#include <algorithm>
#include <array>

#include "core/simd.h"

namespace railkern {

template <class T>
struct Whole {
  Index at;
  static constexpr int count = kLanes<T>;
  RAILKERN_INLINE Vec<T> operator()(const T* array) const { return load(array + at); }
  RAILKERN_INLINE void set(T* array, Vec<T> v) const { store(array + at, v); }
  RAILKERN_INLINE void add(T* array, Vec<T> v) const { set(array, (*this)(array) + v); }
  RAILKERN_INLINE Vec<T> masked(Vec<T> v) const { return v; }
};

template <class T>
struct Tail {
  Index at;
  int count;
  RAILKERN_INLINE Vec<T> operator()(const T* array) const { return load_first(array + at, count); }
  RAILKERN_INLINE void set(T* array, Vec<T> v) const { store_first(array + at, v, count); }
  RAILKERN_INLINE void add(T* array, Vec<T> v) const { set(array, (*this)(array) + v); }
  RAILKERN_INLINE Vec<T> masked(Vec<T> v) const { return first_lanes<T>(count) ? v : Vec<T>{}; }
};

template <class T, class Body>
RAILKERN_INLINE __attribute__((flatten)) void each_vector(Index begin, Index end, Body body) {
  Index i = begin;
  for (; i + kLanes<T> <= end; i += kLanes<T>) body(Whole<T>{i});
  if (i < end) body(Tail<T>{i, int(end - i)});
}

template <class T, class Body>
RAILKERN_INLINE void each_vector(Index length, Body body) {
  each_vector<T>(0, length, body);
}

// Sums the vectors that `term` returns. Blocks keep the rounding error of long rows small.
template <class T, class Term>
RAILKERN_INLINE __attribute__((flatten)) Vec<T> sum_in_lanes(Index length, Term term) {
  constexpr Index lanes = kLanes<T>, block = 256 * lanes;
  Vec<T> total{};
  for (Index begin = 0; begin < length; begin += block) {
    const Index end = std::min(begin + block, length);
    Vec<T> even{}, odd{};
    Index i = begin;
    for (; i + 2 * lanes <= end; i += 2 * lanes) {
      even += term(Whole<T>{i});
      odd += term(Whole<T>{i + lanes});
    }
    each_vector<T>(i, end, [&](auto v) { even += v.masked(term(v)); });
    total += even + odd;
  }
  return total;
}

template <class T, class Term>
RAILKERN_INLINE T sum(Index length, Term term) {
  return sum_lanes(sum_in_lanes<T>(length, term));
}

// N sums at once, which share the work of adding up their lanes. add(sums, v) takes in a position,
// and must itself leave out the lanes past the end.
template <class T, int N, class Add>
RAILKERN_INLINE __attribute__((flatten)) auto sums(Index length, Add add) {
  constexpr Index block = 128 * kLanes<T>;
  std::array<T, round_up(N, kLanes<T>)> totals{}, parts;
  for (Index begin = 0; begin == 0 || begin < length; begin += block) {
    Vec<T> running[N];
    RAILKERN_UNROLL
    for (auto& each : running) each = Vec<T>{};
    each_vector<T>(begin, std::min(begin + block, length), [&](auto v) { add(running, v); });
    sum_lanes_of_each(running, parts.data());
    each_vector<T>(totals.size(), [&](auto v) { v.add(totals.data(), v(parts.data())); });
  }
  return totals;
}

template <class T>
RAILKERN_INLINE T sum_of(const T* x, Index length) {
  return sum<T>(length, [=](auto v) { return v(x); });
}

template <class T>
RAILKERN_INLINE T dot(const T* a, const T* b, Index length) {
  return sum<T>(length, [=](auto v) { return v(a) * v(b); });
}

// to += factor * from
template <class T>
RAILKERN_INLINE void add_scaled(T* to, T factor, const T* from, Index length) {
  each_vector<T>(length, [=](auto v) { v.add(to, factor * v(from)); });
}

// to = factor * from
template <class T>
RAILKERN_INLINE void set_scaled(T* to, T factor, const T* from, Index length) {
  each_vector<T>(length, [=](auto v) { v.set(to, factor * v(from)); });
}

}  // namespace railkern
