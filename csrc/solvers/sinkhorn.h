// Sinkhorn's balancing of a transport plan between queries and classes.
#pragma once

#include "solvers/geometry.h"

namespace railkern {

// The plan is kept as of_queries[m] * kernel[k][m] * of_classes[k], so an iteration only reads the
// kernel. When a class's factor grows extreme, it is folded into the exponents, and nothing
// underflows for good.
template <class T>
class Sinkhorn {
 public:
  static constexpr Index kMostIterations = 1000;
  static constexpr T kSettled = 1e-6, kStalled = 1e-2, kExtreme = 1e7;

  Sinkhorn(Index classes, Index queries)
      : classes_(classes),
        queries_(queries),
        quota_(queries < classes ? T(queries) / classes : T(queries / classes)),
        kernel_(classes, queries),
        of_queries_(round_up(queries, kLanes<T>)),
        sums_(round_up(queries, kLanes<T>)),
        of_classes_(classes),
        biases_(classes) {
    // The lanes past the last query stay 0, so iterations need no mask.
    kernel_.fill(0);
    of_queries_.fill(0);
    sums_.fill(0);
  }

  // From the logarithm of the first plan, less a constant, to the balanced plan.
  void balance(Matrix<const T> logs, Matrix<T> plan) {
    start(logs);
    for (Index iteration = 1; iteration < kMostIterations; ++iteration) {
      if (!scale_queries(iteration > 1)) break;
      if (!scale_classes()) fold(logs);
    }
    for (Index k = 0; k < classes_; ++k) {
      each_vector<T>(queries_, [&](auto v) {
        v.set(plan[k], v(of_queries_.data()) * v(kernel_[k]) * of_classes_[k]);
      });
    }
  }

 private:
  // The first iteration, in logarithms. After it no query or class is empty, however far it lies.
  void start(Matrix<const T> logs) {
    T* const totals = of_queries_;
    biases_.fill(0);
    of_classes_.fill(1);
    each_vector<T>(queries_, [&](auto v) { v.set(totals, exponentiate(logs, v)); });
    for (Index k = 0; k < classes_; ++k) {
      T top = -std::numeric_limits<T>::infinity();
      for (Index m = 0; m < queries_; ++m) top = std::max(top, logs[k][m] - totals[m]);
      const T total = sum<T>(queries_, [&](auto v) { return exp(v(logs[k]) - v(totals) - top); });
      biases_[k] = std::log(quota_ / total) - top;
    }
    each_vector<T>(queries_,
                   [&](auto v) { v.set(totals, exp(exponentiate(logs, v) - v(totals))); });
  }

  // Each query's part of the kernel then adds up to 1.
  RAILKERN_INLINE Vec<T> exponentiate(Matrix<const T> logs, auto v) {
    return softmax<T>(classes_, v, [&](Index k) { return v(logs[k]) + biases_[k]; }, kernel_);
  }

  RAILKERN_INLINE Vec<T> query_sums(auto v) const {
    Vec<T> total{};
    for (Index k = 0; k < classes_; ++k) total += v(kernel_[k]) * of_classes_[k];
    return total * v(of_queries_.data());
  }

  // False, with nothing changed, if the queries' sums have settled.
  bool scale_queries(bool may_settle) {
    const T fair = quota_ * classes_ / queries_;
    Vec<T> change{}, excess{};
    for (Whole<T> v{0}; v.at < queries_; v.at += kLanes<T>) {
      const Vec<T> total = query_sums(v);
      change = max(change, abs(total - v(sums_.data())));
      excess = max(excess, total - fair);
      v.set(sums_, total);
    }
    if (may_settle && !any_lane((change >= kSettled) | (excess >= kStalled))) return false;
    for (Whole<T> v{0}; v.at < queries_; v.at += kLanes<T>) {
      v.set(of_queries_, v(of_queries_.data()) / (v(sums_.data()) + std::numeric_limits<T>::min()));
    }
    return true;
  }

  // False if a factor has grown extreme.
  bool scale_classes() {
    bool is_moderate = true;
    for (Index k = 0; k < classes_; ++k) {
      const T total = dot<T>(kernel_[k], of_queries_, round_up(queries_, kLanes<T>));
      const T factor = of_classes_[k] = quota_ / total;
      is_moderate &= !(factor > kExtreme || factor < 1 / kExtreme);
    }
    return is_moderate;
  }

  void fold(Matrix<const T> logs) {
    for (Index k = 0; k < classes_; ++k) biases_[k] += std::log(of_classes_[k]);
    each_vector<T>(queries_, [&](auto v) {
      v.set(of_queries_, query_sums(v));
      exponentiate(logs, v);
    });
    of_classes_.fill(1);
  }

  const Index classes_, queries_;
  const T quota_;  // of each class
  Grid<T> kernel_;
  Buffer<T> of_queries_, sums_, of_classes_, biases_;
};

}  // namespace railkern
