// Batch norm, the residual and the ReLU in one sweep, after one for the statistics.
#include "core/loops.h"
#include "core/memory.h"
#include "core/parallel.h"
#include "layers/layers.h"

namespace railkern {
namespace {

template <class T>
class Normaliser {
 public:
  using V = Vec<T>;

  Normaliser(BatchNorm<T> in, int threads)
      : in_(in),
        threads_(threads_for(100.0 * in.rows * in.channels, threads)),
        mean_(in.channels),
        variance_(in.channels),
        gain_(in.channels) {
    if (in.mean) {
      std::copy_n(in.mean, in.channels, mean_.data());
      std::copy_n(in.variance, in.channels, variance_.data());
    } else {
      measure();
    }
    each_vector<T>(in.channels, [&](auto v) { v.set(gain_, v(in.weight) * shrink(v)); });
  }

  void forward(T* y, T* mean, T* variance) const {
    if (mean) std::copy_n(mean_.data(), in_.channels, mean);
    if (variance) std::copy_n(variance_.data(), in_.channels, variance);
    each_position([=, self = view()](Index at, auto v) {
      const V value = self.before_relu(at, v);
      v.set(y + at, self.in.relu ? max(V{}, value) : value);
    });
  }

  void backward(const T* d_y, T* d_x, T* d_weight, T* d_bias, T* d_residual) const {
    const auto passed = [=, self = view()](Index at, auto v) {
      return self.in.relu ? (self.before_relu(at, v) > 0 ? v(d_y + at) : V{}) : v(d_y + at);
    };
    const T *x = in_.x, *mean = mean_, *gain = gain_;
    sum_rows(d_bias, d_weight, [=, residual = in_.residual](Index at, auto v) {
      for (const T* input : {x, d_y, residual ? residual : x}) fetch_ahead(input + at + v.at);
      return std::pair{passed(at, v), v(x + at) - v(mean)};
    });

    // Given statistics do not move with x.
    const T share = in_.mean ? 0 : T(1) / in_.rows;
    const Buffer<T> slopes(in_.channels);
    T* const slope = slopes;
    each_vector<T>(in_.channels, [&](auto v) {
      v.set(d_weight, v(d_weight) * shrink(v));
      v.set(slope, v(d_weight) * shrink(v));
    });
    each_position([=](Index at, auto v) {
      const V d = passed(at, v);
      if (d_residual) v.set(d_residual + at, d);
      v.set(d_x + at, v(gain) * (d - share * (v(d_bias) + v(slope) * (v(x + at) - v(mean)))));
    });
  }

 private:
  struct View {
    BatchNorm<T> in;
    const T *mean, *gain;

    RAILKERN_INLINE V before_relu(Index at, auto v) const {
      const V value = (v(in.x + at) - v(mean)) * v(gain) + v(in.bias);
      return in.residual ? value + v(in.residual + at) : value;
    }
  };
  View view() const { return {in_, mean_, gain_}; }

  V shrink(auto v) const { return 1 / sqrt(v(variance_.data()) + T(in_.eps)); }

  // Sums are taken about the mean of a few rows, so that an offset cannot cancel the variance.
  void measure() {
    const Index sample = std::min<Index>(in_.rows, 16), skip = in_.rows / sample * in_.channels;
    mean_.fill(0);
    for (Index r = 0; r < sample; ++r)
      add_scaled<T>(mean_, T(1) / sample, in_.x + r * skip, in_.channels);
    const Buffer<T> rest(in_.channels);
    sum_rows(rest, variance_, [x = in_.x, rough = mean_.data()](Index at, auto v) {
      fetch_ahead(x + at + v.at);
      return std::pair{v(x + at) - v(rough), v(x + at) - v(rough)};
    });
    each_vector<T>(in_.channels, [&](auto v) {
      const V offset = v(rest.data()) / T(in_.rows);
      v.add(mean_, offset);
      v.set(variance_, max(V{}, v(variance_.data()) / T(in_.rows) - offset * offset));
    });
  }

  // Calls body(offset of a row, vector of its channels).
  void each_position(auto body) const {
    parallel_ranges(in_.rows, threads_, [&, channels = in_.channels](Index begin, Index end) {
      const auto local = body;
      for (Index r = begin; r < end; ++r)
        each_vector<T>(channels, [&](auto v) { local(r * channels, v); });
    });
  }

  // The sums walk down columns, in an order that the processor does not foresee.
  static void fetch_ahead(const T* from) { prefetch(from, 16 << 10); }

  // For pairs (a, b) = term(row, channels): the sums of a and of a * b, in fixed blocks of rows.
  void sum_rows(T* of_a, T* of_products, auto term) const {
    constexpr Index kBlock = 128, kStrip = 8;
    const Index blocks = ceil_div(in_.rows, kBlock), channels = in_.channels;
    const Grid<T> partial(2 * blocks, channels);
    parallel_ranges(blocks, threads_, [&](Index begin, Index end) {
      for (Index top = begin * kBlock; top < std::min(end * kBlock, in_.rows); top += kStrip) {
        T *const first = partial[top / kBlock * 2], *const second = first + partial.stride;
        const Index bottom = std::min(top + kStrip, in_.rows);
        each_vector<T>(channels, [&](auto v) {
          V sums = top % kBlock ? v(first) : V{}, products = top % kBlock ? v(second) : V{};
          for (Index r = top; r < bottom; ++r) {
            const auto [a, b] = term(r * channels, v);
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

  const BatchNorm<T> in_;
  const int threads_;
  Buffer<T> mean_, variance_, gain_;
};

}  // namespace

template <class T>
void batch_norm(BatchNorm<T> in, T* y, T* mean, T* variance, int threads) {
  Normaliser<T>(in, threads).forward(y, mean, variance);
}

template <class T>
void batch_norm_backward(BatchNorm<T> in, const T* d_y, T* d_x, T* d_weight, T* d_bias,
                         T* d_residual, int threads) {
  Normaliser<T>(in, threads).backward(d_y, d_x, d_weight, d_bias, d_residual);
}

template void batch_norm(BatchNorm<float>, float*, float*, float*, int);
template void batch_norm(BatchNorm<double>, double*, double*, double*, int);
template void batch_norm_backward(BatchNorm<float>, const float*, float*, float*, float*, float*,
                                  int);
template void batch_norm_backward(BatchNorm<double>, const double*, double*, double*, double*,
                                  double*, int);

}  // namespace railkern
