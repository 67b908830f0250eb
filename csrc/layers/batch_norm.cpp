// Batch norm, the residual and the ReLU in one sweep, after one for the statistics.
#include "layers/layers.h"
#include "layers/layouts.h"

namespace railkern {
namespace {

template <class T, class Layout>
class Normaliser {
 public:
  using V = Vec<T>;

  Normaliser(BatchNorm<T> in, int threads)
      : in_(in),
        count_(in.rows * in.length),
        layout_{in.rows, in.channels, in.length,
                threads_for(100.0 * count_ * in.channels, threads)},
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
    layout_.each_position([=, self = view()](Index at, auto v, auto of) {
      const V value = self.before_relu(at, v, of);
      v.set(y + at, self.in.relu ? max(V{}, value) : value);
    });
  }

  void backward(const T* d_y, T* d_x, T* d_weight, T* d_bias, T* d_residual) const {
    const auto passed = [=, self = view()](Index at, auto v, auto of) {
      return self.in.relu ? (self.before_relu(at, v, of) > 0 ? v(d_y + at) : V{}) : v(d_y + at);
    };
    const T *x = in_.x, *mean = mean_, *gain = gain_;
    layout_.sum_by_channel(d_bias, d_weight,
                           [=, residual = in_.residual](Index at, auto v, auto of) {
                             for (const T* input : {x, d_y, residual ? residual : x})
                               fetch_ahead(input + at + v.at);
                             return std::pair{passed(at, v, of), v(x + at) - of(mean)};
                           });

    // Given statistics do not move with x.
    const T share = in_.mean ? 0 : T(1) / count_;
    const Buffer<T> slopes(in_.channels);
    T* const slope = slopes;
    each_vector<T>(in_.channels, [&](auto v) {
      v.set(d_weight, v(d_weight) * shrink(v));
      v.set(slope, v(d_weight) * shrink(v));
    });
    layout_.each_position([=](Index at, auto v, auto of) {
      const V d = passed(at, v, of);
      if (d_residual) v.set(d_residual + at, d);
      v.set(d_x + at, of(gain) * (d - share * (of(d_bias) + of(slope) * (v(x + at) - of(mean)))));
    });
  }

 private:
  struct View {
    BatchNorm<T> in;
    const T *mean, *gain;

    RAILKERN_INLINE V before_relu(Index at, auto v, auto of) const {
      const V value = (v(in.x + at) - of(mean)) * of(gain) + of(in.bias);
      return in.residual ? value + v(in.residual + at) : value;
    }
  };
  View view() const { return {in_, mean_, gain_}; }

  V shrink(auto v) const { return 1 / sqrt(v(variance_.data()) + T(in_.eps)); }

  // Sums are taken about the mean of a few values, so that an offset cannot cancel the variance.
  void measure() {
    const Index sample = std::min<Index>(count_, 16);
    mean_.fill(0);
    for (Index n = 0; n < sample; ++n) {
      const Index position = count_ / sample * n, length = in_.length;
      const T* const first = in_.x + position / length * in_.channels * length + position % length;
      for (Index c = 0; c < in_.channels; ++c) mean_[c] += first[c * length] / sample;
    }
    const Buffer<T> rest(in_.channels);
    layout_.sum_by_channel(rest, variance_,
                           [x = in_.x, rough = mean_.data()](Index at, auto v, auto of) {
                             fetch_ahead(x + at + v.at);
                             return std::pair{v(x + at) - of(rough), v(x + at) - of(rough)};
                           });
    each_vector<T>(in_.channels, [&](auto v) {
      const V offset = v(rest.data()) / T(count_);
      v.add(mean_, offset);
      v.set(variance_, max(V{}, v(variance_.data()) / T(count_) - offset * offset));
    });
  }

  // The sums walk down columns, in an order that the processor does not foresee.
  static void fetch_ahead(const T* from) { prefetch(from, 16 << 10); }

  const BatchNorm<T> in_;
  const Index count_;
  const Layout layout_;
  Buffer<T> mean_, variance_, gain_;
};

template <class T>
void with_normaliser(BatchNorm<T> in, int threads, auto body) {
  if (in.length == 1) return body(Normaliser<T, ChannelsLast<T>>(in, threads));
  body(Normaliser<T, ChannelsFirst<T>>(in, threads));
}

}  // namespace

template <class T>
void batch_norm(BatchNorm<T> in, T* y, T* mean, T* variance, int threads) {
  with_normaliser(in, threads,
                  [&](const auto& normaliser) { normaliser.forward(y, mean, variance); });
}

template <class T>
void batch_norm_backward(BatchNorm<T> in, const T* d_y, T* d_x, T* d_weight, T* d_bias,
                         T* d_residual, int threads) {
  with_normaliser(in, threads, [&](const auto& normaliser) {
    normaliser.backward(d_y, d_x, d_weight, d_bias, d_residual);
  });
}

template void batch_norm(BatchNorm<float>, float*, float*, float*, int);
template void batch_norm(BatchNorm<double>, double*, double*, double*, int);
template void batch_norm_backward(BatchNorm<float>, const float*, float*, float*, float*, float*,
                                  int);
template void batch_norm_backward(BatchNorm<double>, const double*, double*, double*, double*,
                                  double*, int);

}  // namespace railkern
