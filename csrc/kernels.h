// What the bindings call. Arrays are contiguous, T is float or double, and every backward kernel
// recomputes what it needs from the inputs. The mathematics is in railkern/ops/*/reference.py.
#pragma once

#include <string>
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

struct Tapering {
  Index tapers;
  double floor;
};

// Each row gives length / 2 + 1 values.
template <class T>
void log_spectrum(Signals<T> in, Tapering settings, T* out, int threads);
template <class T>
void log_spectrum_backward(Signals<T> in, Tapering settings, const T* d_out, T* d_x, int threads);

// Each window of `channels` rows gives length / 16 values.
template <class T>
void envelope_spectrum(Signals<T> in, Index channels, T* out, int threads);

// x is (batch, inputs, length), the weight (outputs, inputs, taps), and y (batch, outputs,
// y_length).
struct FilterBank {
  Index batch, inputs, length, outputs, taps;

  Index y_length() const { return length - taps + 1; }
};

template <class T>
void filter_bank(FilterBank shape, const T* x, const T* weight, T* y, int threads);

// Each window has `channels` rows, and `out` is (lags + 1, channels, channels).
template <class T>
void lagged_dots(Signals<T> in, Index channels, Index lags, T* out, int threads);

// Windows of one recording, each of which is added to one of some sums.
struct WindowSums {
  Signals<float> channels;
  const float* scale;  // of each channel
  Index windows, window, bands, sums;
  const std::int64_t *starts, *slots;

  static constexpr Index kKnockBands = 4, kNeighbours = 3;
  Index bins() const { return window / 2 / bands * bands; }
  Index pairs() const {
    const Index reach = channels.rows <= kNeighbours ? channels.rows - 1 : kNeighbours;
    return reach * channels.rows - reach * (reach + 1) / 2;
  }
};

void window_statistics(WindowSums in, float* power, float* knocks, float* cross, int threads);

struct Measure {
  Index channels;
  double weight;
  bool locking;
};

template <class T>
void synchrony(Signals<T> in, Measure measure, T* out, int threads);
template <class T>
void synchrony_backward(Signals<T> in, Measure measure, const T* d_out, T* d_x, int threads);

// Real rows with each band's gain at each of their bins, or complex rows with no gains.
template <class T>
struct Banded : Signals<T> {
  Index channels, bands;
  const T* gains;
};

struct Coupling {
  std::string name;
  double weight;
  bool diagonal;
};

// Fills `out`, or if that is null, d_x from d_out.
template <class T>
void band_synchrony(Banded<T> in, Coupling measure, T* out, const T* d_out, T* d_x, int threads);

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
  // If these are present, support and queries are rows of a bank that all episodes share.
  Batched<const std::int64_t> support_rows{}, query_rows{};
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
