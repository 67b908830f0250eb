// A prototype is a weighted mean of the queries and its class's support mean. So where queries are
// few, their dot products stand in for the features, and a step never reads those again.
#pragma once

#include "core/transpose.h"
#include "soft_kmeans/confidence.h"

namespace railkern {

template <class T>
class Gram {
 public:
  Gram(Index queries, const Classes<T>& classes)
      : classes_(classes),
        M(queries),
        of_queries(M, M),
        of_means(classes.K, M),
        of_own_weights_(classes.pairwise ? classes.H : 0, M),
        means_by_weights_(classes.K, classes.H) {
    // Zeros fill each row's last vector, which spares every step its masked stores.
    for (Index m = 0; m < M; ++m) std::fill(of_queries[m] + M, of_queries[m] + width(), 0);
    of_means.fill(0);
  }

  Index width() const { return round_up(M, kLanes<T>); }

  void compute(const Queries<T>& queries, int threads) {
    const Index K = classes_.K, H = classes_.H, D = classes_.D;
    const Rows<T> means{classes_.means.rows, K}, weights{classes_.for_prototypes, H};
    dot_rows<T>(queries.rows(), queries.rows(), D, of_queries, threads, Pairs::kUpper);
    mirror_upper<T>(of_queries, M);
    dot_rows<T>(means, queries.rows(), D, of_means, threads);
    if (H) dot_rows<T>(means, weights, D, means_by_weights_, threads);
    if (classes_.pairwise) dot_rows<T>(weights, queries.rows(), D, of_own_weights_, threads);
    of_weights_ = classes_.pairwise ? of_own_weights_ : queries.by_weights;
    along_ = queries.basis.along;
  }

  // Sets p.yy and p.yo, from the prototype's dots with the queries and their pull on it.
  void measure(Index k, Prototype<T>& p, const T* dots, const T* pull) const {
    const T shrink = 1 / p.weight(), own = p.own * shrink, *mean = of_means[k];
    const T across = sum<T>(M, [=](auto v) { return v(pull) * (v(dots) + own * v(mean)); });
    p.yy = across * shrink + own * own * classes_.means.square[k];
    p.yo = classes_.scaled ? dot(pull, along_, M) * shrink + own * classes_.means.along[k] : 0;
  }

  // Each y's products with the scale's first layer. Without `pull`, y is its support mean.
  void project(const Prototype<T>* prototypes, Matrix<const T> pull, Matrix<T> out,
               int threads) const {
    dot_rows<T>({pull, classes_.K}, {of_weights_, classes_.H}, pull.data ? M : 0, out, threads);
    for (Index k = 0; k < classes_.K; ++k) {
      const T own = prototypes[k].own, shrink = 1 / prototypes[k].weight();
      each_vector<T>(classes_.H, [&](auto v) {
        v.set(out[k], (v(out[k]) + own * v(means_by_weights_[k])) * shrink);
      });
    }
  }

 private:
  const Classes<T>& classes_;
  const Index M;

 public:
  Grid<T> of_queries, of_means;  // each one's dots with the queries

 private:
  Grid<T> of_own_weights_, means_by_weights_;
  Matrix<const T> of_weights_{};
  const T* along_ = nullptr;
};

}  // namespace railkern
