// Sweeps over a signal whose channels are its last axis, or the one before.
//
// A body gets (offset, v, per_channel): v(array + offset) is a vector of the signal, and
// per_channel(array) the values of an array (channels,) that go with it. For terms that return
// pairs (a, b), sum_by_channel gives the sums of a and of a * b, whatever the thread count.
#pragma once

#include "core/loops.h"
#include "core/memory.h"
#include "core/parallel.h"

namespace railkern {

template <class T>
struct ChannelsLast {
  Index rows, channels, length;  // the length is 1
  int threads;

  void each_position(auto body) const {
    parallel_ranges(rows, threads, [&, width = channels](Index begin, Index end) {
      const auto local = body;
      for (Index r = begin; r < end; ++r)
        each_vector<T>(width, [&](auto v) { local(r * width, v, v); });
    });
  }

  void sum_by_channel(T* of_a, T* of_products, auto term) const {
    constexpr Index kBlock = 128, kStrip = 8;
    const Index blocks = ceil_div(rows, kBlock);
    const Grid<T> partial(2 * blocks, channels);
    parallel_ranges(blocks, threads, [&, width = channels, height = rows](Index begin, Index end) {
      for (Index top = begin * kBlock; top < std::min(end * kBlock, height); top += kStrip) {
        T *const first = partial[top / kBlock * 2], *const second = first + partial.stride;
        const Index bottom = std::min(top + kStrip, height);
        each_vector<T>(width, [&](auto v) {
          Vec<T> sums = top % kBlock ? v(first) : Vec<T>{},
                 products = top % kBlock ? v(second) : Vec<T>{};
          for (Index r = top; r < bottom; ++r) {
            const auto [a, b] = term(r * width, v, v);
            sums += a;
            products += a * b;
          }
          v.set(first, sums);
          v.set(second, products);
        });
      }
    });
    std::fill_n(of_a, channels, 0);
    std::fill_n(of_products, channels, 0);
    for (Index row = 0; row < 2 * blocks; ++row)
      add_scaled<T>(row % 2 ? of_products : of_a, 1, partial[row], channels);
  }
};

template <class T>
struct ChannelsFirst {
  Index rows, channels, length;
  int threads;

  void each_position(auto body) const {
    parallel_ranges(rows * channels, threads, [&, *this](Index begin, Index end) {
      const auto local = body;
      for (Index run = begin; run < end; ++run) {
        const auto per_channel = of_channel(run % channels);
        each_vector<T>(length, [&](auto v) { local(run * length, v, per_channel); });
      }
    });
  }

  void sum_by_channel(T* of_a, T* of_products, auto term) const {
    const Buffer<T> sums(rows * channels), products(rows * channels);
    parallel_ranges(rows * channels, threads, [&, *this](Index begin, Index end) {
      for (Index run = begin; run < end; ++run) {
        const auto at = [&, of = of_channel(run % channels)](auto v) {
          return term(run * length, v, of);
        };
        sums[run] = sum<T>(length, [&](auto v) { return at(v).first; });
        products[run] = sum<T>(length, [&](auto v) { return at(v).first * at(v).second; });
      }
    });
    const ChannelsLast<T> runs{rows, channels, 1, 1};
    const Buffer<T> unused(channels);
    for (const auto& [from, to] : {std::pair{sums.data(), of_a}, {products.data(), of_products}}) {
      runs.sum_by_channel(to, unused, [values = from](Index at, auto v, auto) {
        return std::pair{v(values + at), Vec<T>{}};
      });
    }
  }

 private:
  static auto of_channel(Index c) {
    return [c](const T* array) RAILKERN_LAMBDA { return splat(array[c]); };
  }
};

}  // namespace railkern
