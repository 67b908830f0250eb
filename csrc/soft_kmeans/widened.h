// A float64 copy of one float32 episode, for the rare one whose dot products cancel.
#pragma once

#include <algorithm>

#include "core/memory.h"
#include "kernels.h"

namespace railkern {

class Widened {
 public:
  Widened(const Clustering& whole, Index episode) : task(whole), episode_(episode) {
    task.episodes = 1;
    task.labels.data = whole.labels[episode];
  }

  Batched<const double> operator()(Batched<const float> narrow) {
    if (!narrow.data) return {};
    double* wide = buffers_.emplace_back(narrow.size).data();
    std::copy_n(narrow[episode_], narrow.size, wide);
    return {wide, narrow.size, 0};
  }

  // An output starts as zeros, and write_back() rounds it into place.
  Batched<double> operator()(Batched<float> narrow) {
    if (!narrow.data) return {};
    buffers_.emplace_back(narrow.size).fill(0);
    outputs_.push_back({narrow, buffers_.back().data()});
    return {buffers_.back().data(), narrow.size, 0};
  }

  template <class T>
  auto operator()(const std::vector<Batched<T>>& list) {
    std::vector<Batched<Wide<T>>> wide;
    for (Batched<T> narrow : list) wide.push_back((*this)(narrow));
    return wide;
  }

  template <class T>
  auto operator()(const ClusteringInputs<T>& in) {
    auto& widen = *this;
    return ClusteringInputs<Wide<T>>{widen(in.support), widen(in.query), widen(in.scale),
                                     widen(in.query_weight)};
  }

  template <class T>
  auto operator()(const ClusteringOutputs<T>& out) {
    auto& widen = *this;
    return ClusteringOutputs<Wide<T>>{widen(out.log_probs), widen(out.prototypes),
                                      widen(out.path_log_probs)};
  }

  // An output that all episodes share is a sum, and is added to.
  void write_back() const {
    for (const auto& [narrow, wide] : outputs_) {
      float* to = narrow[episode_];
      for (Index i = 0; i < narrow.size; ++i) to[i] = wide[i] + (narrow.stride ? 0 : to[i]);
    }
  }

  Clustering task;

 private:
  template <class T>
  using Wide = std::conditional_t<std::is_const_v<T>, const double, double>;

  const Index episode_;
  std::vector<Buffer<double>> buffers_;
  std::vector<std::pair<Batched<float>, const double*>> outputs_;
};

}  // namespace railkern
