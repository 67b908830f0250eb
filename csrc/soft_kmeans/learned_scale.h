// The learned scale g after its first, linear layer. Kernels use its gain, 1 / g.
#pragma once

#include "core/elementary.h"
#include "core/loops.h"
#include "core/memory.h"
#include "kernels.h"

namespace railkern {

// Input i of a call has the pre-activations own[h][i] + shared[h], where own may be absent.
template <class T>
class LearnedScale {
 public:
  using V = Vec<T>;

  LearnedScale() = default;
  LearnedScale(const std::vector<Batched<const T>>& weights, Index hidden)
      : hidden_(hidden),
        output_weight_(weights[kOutputWeight].data),
        output_bias_(*weights[kOutputBias].data),
        range_(std::exp(*weights[kAlpha].data)),
        floor_(std::exp(*weights[kBeta].data)) {}

  void gains(Matrix<const T> own, const T* shared, Index count, T* out) const {
    each_vector<T>(count, [&](auto v) {
      const V gate = 1 / (1 + exp(-logit(own, shared, v)));
      v.set(out, 1 / (range_ * gate + floor_));
    });
  }

  // Adds to d_own, d_shared and the weights' gradients. Overwrites d_gains.
  void pull_back(Matrix<const T> own, const T* shared, Index count, T* d_gains, Matrix<T> d_own,
                 T* d_shared, const std::vector<Batched<T>>& d_weights) const {
    V d_bias{}, d_alpha{}, d_beta{};
    T* const d_logits = d_gains;
    each_vector<T>(count, [&](auto v) {
      const V odds = exp(-logit(own, shared, v)), gate = 1 / (1 + odds);
      const V g = range_ * gate + floor_, d_g = -v(d_gains) / (g * g);
      const V d_logit = d_g * range_ * gate * (odds * gate);
      v.set(d_logits, d_logit);
      d_bias += d_logit;
      d_alpha += d_g * range_ * gate;
      d_beta += d_g * floor_;
    });
    *d_weights[kOutputBias].data += sum_lanes(d_bias);
    *d_weights[kAlpha].data += sum_lanes(d_alpha);
    *d_weights[kBeta].data += sum_lanes(d_beta);

    for (Index h = 0; h < hidden_; ++h) {
      V sums[2] = {};
      each_vector<T>(count, [&](auto v) {
        const V input = pre_activation(own, shared, h, v), passed = input > 0 ? v(d_logits) : V{};
        sums[0] += passed * input;
        sums[1] += passed;
        if (own.data) v.add(d_own[h], passed * output_weight_[h]);
      });
      T totals[round_up(2, kLanes<T>)];
      sum_lanes_of_each(sums, totals);
      d_weights[kOutputWeight].data[h] += totals[0];
      d_shared[h] += totals[1] * output_weight_[h];
    }
  }

 private:
  static V pre_activation(Matrix<const T> own, const T* shared, Index h, auto v) {
    return own.data ? v(own[h]) + shared[h] : splat(shared[h]);
  }

  V logit(Matrix<const T> own, const T* shared, auto v) const {
    const auto unit = [&](Index h) {
      return output_weight_[h] * max(V{}, pre_activation(own, shared, h, v));
    };
    if (!own.data) {  // with one input, the lanes are free to take the hidden units
      const auto units = [&](auto h) { return h(output_weight_) * max(V{}, h(shared)); };
      return splat(output_bias_ + sum<T>(hidden_, units));
    }
    V even = splat(output_bias_), odd = hidden_ % 2 ? unit(hidden_ - 1) : V{};
    for (Index h = 0; h + 1 < hidden_; h += 2) {
      even += unit(h);
      odd += unit(h + 1);
    }
    return even + odd;
  }

  Index hidden_ = 0;
  const T* output_weight_ = nullptr;
  T output_bias_ = 0, range_ = 0, floor_ = 0;
};

}  // namespace railkern
