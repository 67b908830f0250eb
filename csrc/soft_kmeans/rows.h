// One path's rows, stored as directions from an origin amid its classes.
#pragma once

#include "core/directions.h"
#include "core/matmul.h"
#include "soft_kmeans/learned_scale.h"

namespace railkern {

template <class T>
PickedRows<T> support_of(const Clustering& task, const ClusteringInputs<const T>& in, Index path,
                         Index episode) {
  return {in.support[path][episode], task.features[path], task.shots, task.support_rows[episode]};
}

template <class T>
PickedRows<T> queries_of(const Clustering& task, const ClusteringInputs<const T>& in, Index path,
                         Index episode) {
  return {in.query[path][episode], task.features[path], task.queries, task.query_rows[episode]};
}

// The support means, and what the queries are measured by.
template <class T>
class Classes {
 public:
  Classes(const Clustering& task, const ClusteringInputs<const T>& in, Index features)
      : scaled(task.metric != Metric::kEuclidean),
        pairwise(task.metric == Metric::kPair),
        fixed_gain(task.metric == Metric::kFixed ? 1 / task.fixed_scale : 1),
        K(task.classes),
        H(task.hidden),
        D(features),
        means(K, D, scaled),
        origin(D),
        weights_along(2 * H) {
    if (H == 0) return;
    scale = LearnedScale<T>(in.scale, H);
    hidden_bias = in.scale[kHiddenBias].data;
    for_queries = {in.scale[kHiddenWeight].data, pairwise ? 2 * D : D};
    for_prototypes = for_queries.from(0, pairwise ? D : 0);
  }

  // Also leaves the plain means in `plain`, if that is present.
  void load(PickedRows<T> support, const std::int64_t* labels, const Index* shots, T* plain) {
    const Matrix<T> rows = plain ? Matrix<T>{plain, D} : means.rows.from(0);
    average(support, labels, shots, rows);
    mean_direction<T>(rows, K, D, scaled, [=](Index k) { return shots[k] > 0; }, origin);
    origin_square = dot<T>(origin, origin, D);
    means.set(0, {rows.data, rows.stride, K}, origin);
    for (Index h = 0; h < H; ++h) {
      weights_along[h] = dot<T>(for_prototypes[h], origin, D);
      weights_along[H + h] = pairwise ? dot<T>(for_queries[h], origin, D) : weights_along[h];
    }
  }

  const bool scaled, pairwise;
  const T fixed_gain;
  const Index K, H, D;  // classes, hidden units and features

  Directions<T> means;
  const Buffer<T> origin;
  T origin_square = 0;

  LearnedScale<T> scale;
  const T* hidden_bias = nullptr;
  Matrix<const T> for_queries{}, for_prototypes{};  // the scale's first layer
  const Buffer<T> weights_along;                    // the origin's products with the last two

 private:
  void average(PickedRows<T> support, const std::int64_t* labels, const Index* shots,
               Matrix<T> out) const {
    Buffer<Index> seen(K);
    seen.fill(0);
    for (Index n = 0; n < support.count; ++n) {
      const auto k = labels[n];
      if (k < 0) continue;
      const bool is_first = seen[k]++ == 0;
      const T shrink = seen[k] == shots[k] ? T(1) / shots[k] : 1;
      each_vector<T>(D, [=, x = support[n], sum = out[k], lead = support.lead(n)](auto v) {
        prefetch(x + v.at, lead);
        v.set(sum, (is_first ? v(x) : v(sum) + v(x)) * shrink);
      });
    }
    for (Index k = 0; k < K; ++k) {
      if (shots[k] == 0) std::fill_n(out[k], D, 0);
    }
  }
};

// A block of queries.
template <class T>
struct Queries {
  Queries(Index capacity, const Classes<T>& classes, bool keep_columns)
      : basis(capacity, classes.D, classes.scaled),
        columns(capacity, keep_columns ? classes.D : 0),
        by_weights(classes.H, capacity),
        hidden(classes.H, capacity),
        gain(capacity) {}

  void load(PickedRows<T> x, const Classes<T>& classes, int threads) {
    count = x.count;
    parallel_ranges(count, threads_for(8.0 * count * x.width, threads),
                    [&](Index begin, Index end) {
                      basis.set(begin, x.part(begin, end - begin), classes.origin);
                    });
    // A query that is not finite keeps NaN for its own distances, but its row becomes zeros, which
    // a mass of 0 can ignore.
    for (Index m = 0; m < count; ++m) {
      if (std::isfinite(basis.square[m] + basis.norm[m])) continue;
      std::fill_n(basis.rows[m], x.width, 0);
      basis.norm[m] = 1;
      basis.along[m] = 0;
      basis.square[m] = std::numeric_limits<T>::quiet_NaN();
    }

    if (columns.length) columns.set(rows(), threads);

    const Index H = classes.H;
    if (H) project({classes.for_queries, H}, x.width, by_weights, threads);
    for (Index h = 0; h < H; ++h) {
      each_vector<T>(count, [&, along = classes.weights_along[H + h]](auto v) {
        store(hidden[h] + v.at, v(basis.norm.data()) * (v(by_weights[h]) + along));
      });
    }
    if (H && !classes.pairwise) {
      classes.scale.gains(hidden, classes.hidden_bias, count, gain);
    } else {
      gain.fill(classes.fixed_gain);
    }
  }

  Rows<T> rows() const { return {basis.rows, count}; }

  // out[k][m] = points[k] . z[m]
  void project(Rows<T> points, Index features, Matrix<T> out, int threads) const {
    if (columns.length) return dot_columns<T>(points, columns, out, threads);
    dot_rows<T>(points, rows(), features, out, threads);
  }

  Index count = 0;
  Directions<T> basis;
  Columns<T> columns;          // the same rows, or absent
  Grid<T> by_weights, hidden;  // the scale's first layer on the directions, and on the rows
  Buffer<T> gain;              // 1 / g
};

}  // namespace railkern
