// What the bindings call. Arrays are contiguous, T is float or double, and every backward kernel
// recomputes what it needs from the inputs. The mathematics is in railkern/ops/*/reference.py.
#pragma once

#include <vector>

#include "core/index.h"

namespace railkern {

template <class T>
struct Signals {
  const T* x;
  Index rows, length;
};

struct Perturbation {
  std::uint64_t seed;
  double threshold, strength, noise;
};

template <class T>
void sensor_perturb(Signals<T> in, Perturbation settings, T* out, int threads);
template <class T>
void sensor_perturb_backward(Signals<T> in, Perturbation settings, const T* d_out, T* d_x,
                             int threads);

// Complex arrays hold real and imaginary parts in turn.
template <class T>
void analytic_signal(Signals<T> in, T* out, int threads);
template <class T>
void analytic_signal_backward(Signals<T> in, const T* d_out, T* d_x, int threads);

struct Measure {
  Index channels;
  double weight;
  bool locking;
};

template <class T>
void synchrony(Signals<T> in, Measure measure, T* out, int threads);
template <class T>
void synchrony_backward(Signals<T> in, Measure measure, const T* d_out, T* d_x, int threads);

// One array for each item of a batch, or with a stride of 0 one for all. It may be absent.
template <class T>
struct Batched {
  T* data = nullptr;
  Index size = 0, stride = 0;

  T* operator[](Index item) const { return data ? data + item * stride : nullptr; }
};

struct DistanceShape {
  Index batch, rows, columns, features;
};

// With a const T these are the inputs, and otherwise their gradients.
template <class T>
struct DistanceInputs {
  Batched<T> a, b, a_scale, b_scale, pair_scale;
};

template <class T>
void scaled_distance(DistanceShape shape, DistanceInputs<const T> in, T* out, int threads);
template <class T>
void scaled_distance_backward(DistanceShape shape, DistanceInputs<const T> in, const T* d_out,
                              DistanceInputs<T> d_in, int threads);

// The values are shared with railkern/ops/soft_kmeans/scales.py.
enum class Metric { kEuclidean, kFixed, kInstance, kPair };
enum ScaleWeight { kHiddenWeight, kHiddenBias, kOutputWeight, kOutputBias, kAlpha, kBeta };

struct Clustering {
  Index episodes, shots, queries, classes, steps, hidden;
  std::vector<Index> features;  // of each path
  Metric metric;
  double fixed_scale;
  Batched<const std::int64_t> labels;  // from -1 to classes - 1
};

template <class T>
struct ClusteringInputs {
  std::vector<Batched<T>> support, query, scale;
  Batched<T> query_weight;
};

template <class T>
struct ClusteringOutputs {
  Batched<T> log_probs;
  std::vector<Batched<T>> prototypes, path_log_probs;
};

template <class T>
void soft_kmeans(const Clustering& task, const ClusteringInputs<const T>& in,
                 const ClusteringOutputs<T>& out, int threads);
template <class T>
void soft_kmeans_backward(const Clustering& task, const ClusteringInputs<const T>& in,
                          const ClusteringOutputs<const T>& d_out, const ClusteringInputs<T>& d_in,
                          int threads);

}  // namespace railkern
