// One path of one episode.
//
// A prototype is always a weighted mean of the queries and its class's support mean. With those
// rows stored as directions z, prototype k is size * (y + origin), where y = blend[k] . z. A step
// needs only y's dot products with the rows, and where there are few rows their Gram matrix gives
// these without touching the features again. The learned scale's first layer is linear too: its
// weights are appended as further rows, whose dot products with y come out of the same product.
//
// Arrays over queries and classes are stored a class to a row, so a softmax runs across rows.
#pragma once

#include <atomic>

#include "core/directions.h"
#include "core/matmul.h"
#include "soft_kmeans/learned_scale.h"

namespace railkern {

// What all paths share: how much of each query and support mean each prototype holds.
template <class T>
struct Masses {
  // A gradient needs every step kept. Otherwise each overwrites the last.
  Masses(const Clustering& task, bool for_gradient)
      : for_gradient(for_gradient),
        kept(for_gradient ? task.steps + 1 : 1),
        of_rows(checked_product(kept, task.classes), task.queries + task.classes),
        total(kept * task.classes),
        shots(task.classes) {}

  const bool for_gradient;
  const Index kept;
  Grid<T> of_rows;  // a row for each class of each kept step
  Buffer<T> total;
  Buffer<Index> shots;
};

template <class T>
class Path {
 public:
  using V = Vec<T>;

  Path(const Clustering& task, const ClusteringInputs<const T>& in, const Masses<T>& masses,
       Index index)
      : task_(task),
        in_(in),
        masses_(masses),
        index_(index),
        kept_(masses.kept),
        M(task.queries),
        K(task.classes),
        R(M + K),
        H(task.hidden),
        D(task.features[index]),
        basis_(R + H, D, scaled()),
        origin_(D),
        means_(K, D),
        gram_(!masses.for_gradient && gram_pays() ? R : 0, R + H),
        query_hidden_(H, M),
        query_gain_(M),
        blend_(kept_ * K, R),
        points_(gram_.data ? 0 : kept_ * K, D),
        dots_(kept_ * K, R + H),
        class_hidden_(H ? kept_ * K : 0, H),
        pair_gain_(pairwise() ? kept_ * K : 0, M),
        probs_(kept_ * K, M),
        log_probs_(K, M),
        prototypes_(kept_ * K) {
    if (H == 0) return;
    scale_ = LearnedScale<T>(in.scale, H);
    for (Index h = 0; h < H; ++h) std::copy_n(weights_for_prototypes()[h], D, basis_.rows[R + h]);
  }

  void load(Index episode, int threads) {
    imprecise_ = false;
    average_support(episode);
    basis_.find_origin(means_, K, [&](Index k) { return present(k); }, origin_);
    origin_square_ = scaled() ? dot<T>(origin_, origin_, D) : 0;
    basis_.set(M, means_, K, origin_);
    for (Index r = R; r < R + H; ++r) basis_.along[r] = dot<T>(basis_.rows[r], origin_, D);
    load_queries(episode, threads);

    if (gram_.data) {
      dot_rows<T>({basis_.rows, R}, {basis_.rows, R + H}, D, gram_, threads, Pairs::kUpper);
      mirror_upper<T>(gram_, R);
    }
    if (H) dot_rows<T>({weights_for_queries(), H}, {query_, M}, D, query_hidden_, threads);
    if (task_.metric == Metric::kInstance) {
      scale_.gains(query_hidden_, in_.scale[kHiddenBias].data, M, query_gain_);
    } else {
      query_gain_.fill(fixed_gain());
    }
  }

  // This path's confidence under the masses of `step`.
  void score(Index step, int threads) {
    const Index first = first_row(step);
    for (Index k = 0; k < K; ++k) blend(first + k);
    // At first the queries hold no share, and their rows can be skipped.
    const Index skip = step == 0 ? M : 0;
    const auto blends = as_is(blend_.from(first, skip), K);
    if (gram_.data) {
      combine_rows<T>(blends, {gram_.from(skip), R - skip}, R + H, dots_.from(first), threads);
    } else {
      combine_rows<T>(blends, {basis_.rows.from(skip), R - skip}, D, points_.from(first), threads);
      dot_rows<T>({points_.from(first), K}, {basis_.rows, R + H}, D, dots_.from(first), threads);
    }
    for (Index k = 0; k < K; ++k) describe_prototype(first + k);
    softmax(first, step == task_.steps, threads);
  }

  // From the raw rows, so that a small prototype loses nothing to a far origin.
  void write_prototypes(Matrix<T> out, int threads) const {
    const Index first = first_row(task_.steps), movers = task_.steps ? M : 0;
    combine_rows<T>(as_is(masses_.of_rows.from(first), K), {query_, movers}, D, out, threads);
    for (Index k = 0; k < K; ++k) {
      const T shrink = 1 / masses_.total[first + k],
              own = masses_.of_rows[first + k][M + k] * shrink;
      each_vector<T>(D, [&](auto v) { v.set(out[k], shrink * v(out[k]) + own * v(means_[k])); });
    }
  }

  Matrix<const T> probs(Index step) const { return probs_.from(first_row(step)); }
  Matrix<const T> log_probs() const { return log_probs_; }

  // Whether cancellation may have cost more digits than the direct formula would lose.
  bool imprecise() const { return imprecise_; }

 protected:
  struct Prototype {
    T weight;   // the sum of mass times norm over its rows
    T size;     // weight over total mass
    T yy, yo;   // y . y and y . origin
    T stretch;  // takes y + origin to unit length
    T gain;     // 1 / g
  };

  bool scaled() const { return task_.metric != Metric::kEuclidean; }
  bool pairwise() const { return task_.metric == Metric::kPair; }
  bool present(Index k) const { return masses_.shots[k] > 0; }
  T fixed_gain() const { return task_.metric == Metric::kFixed ? 1 / task_.fixed_scale : 1; }
  Index first_row(Index step) const { return kept_ == 1 ? 0 : step * K; }

  Matrix<const T> weights_for_queries() const {
    return {in_.scale[kHiddenWeight].data, pairwise() ? 2 * D : D};
  }
  Matrix<const T> weights_for_prototypes() const {
    return weights_for_queries().from(0, pairwise() ? D : 0);
  }

  // Between a vector of queries and one prototype, before any pair's own gain.
  Difference<V> difference(Index row, auto v) const {
    const Prototype& p = prototypes_[row];
    return {.a = v(query_gain_.data()),
            .b = splat(p.stretch * p.gain),
            .zz = v(basis_.square.data()),
            .zy = v(dots_[row]),
            .yy = splat(p.yy),
            .zo = v(basis_.along.data()),
            .yo = splat(p.yo),
            .oo = splat(origin_square_)};
  }

  const Clustering& task_;
  const ClusteringInputs<const T>& in_;
  const Masses<T>& masses_;
  const Index index_, kept_;
  const Index M, K, R, H, D;  // queries, classes, their sum, hidden units and features

  Directions<T> basis_;  // the queries, the support means, then the scale's weights
  Buffer<T> origin_;
  T origin_square_ = 0;
  Grid<T> means_, gram_, query_hidden_, mended_query_;
  Matrix<const T> query_{};
  Buffer<T> query_gain_;
  LearnedScale<T> scale_;

  // A row for each class of each kept step.
  Grid<T> blend_, points_, dots_, class_hidden_, pair_gain_, probs_, log_probs_;
  Buffer<Prototype> prototypes_;

 private:
  bool gram_pays() const {
    const double products = double(task_.steps + 1) * K * R;
    return R * (R / 2.0 + H) * D + products * (R + H) < 2.5 * products * D;
  }

  void average_support(Index episode) {
    const std::int64_t* labels = task_.labels[episode];
    const Matrix<const T> support{in_.support[index_][episode], D};
    means_.fill(0);
    for (Index n = 0; n < task_.shots; ++n) {
      if (labels[n] >= 0) add_scaled<T>(means_[labels[n]], 1, support[n], D);
    }
    for (Index k = 0; k < K; ++k) {
      if (masses_.shots[k] > 1) set_scaled(means_[k], T(1) / masses_.shots[k], means_[k], D);
    }
  }

  void load_queries(Index episode, int threads) {
    query_ = {in_.query[index_][episode], D};
    parallel_ranges(M, threads_for(8.0 * M * D, threads), [&](Index begin, Index end) {
      basis_.set(begin, query_.from(begin), end - begin, origin_);
    });
    // A query that is not finite keeps NaN for its own distances, but its row becomes zeros, which
    // a mass of 0 can ignore.
    for (Index m = 0; m < M; ++m) {
      if (std::isfinite(basis_.square[m] + basis_.norm[m])) continue;
      if (query_.data != mended_query_.data) {
        mended_query_ = Grid<T>(M, D);
        for (Index i = 0; i < M; ++i) std::copy_n(query_[i], D, mended_query_[i]);
        query_ = mended_query_;
      }
      std::fill_n(mended_query_[m], D, 0);
      basis_.set(m, query_.from(m), 1, origin_);
      basis_.square[m] = std::numeric_limits<T>::quiet_NaN();
    }
  }

  void blend(Index row) {
    const T *mass = masses_.of_rows[row], *norm = basis_.norm, total = masses_.total[row];
    Prototype& p = prototypes_[row];
    p.weight = scaled() ? dot(mass, norm, R) : total;
    p.size = p.weight / total;
    const T shrink = 1 / p.weight;
    each_vector<T>(R, [&](auto v) { v.set(blend_[row], v(mass) * v(norm) * shrink); });
  }

  void describe_prototype(Index row) {
    Prototype& p = prototypes_[row];
    p.yy = dot<T>(blend_[row], dots_[row], R);
    p.yo = scaled() ? dot<T>(blend_[row], basis_.along, R) : 0;
    p.stretch = 1;
    p.gain = fixed_gain();
    if (!scaled()) return;

    // Rows that cancel leave a prototype whose direction is rounding error: it counts as zero.
    const T bulk = origin_square_ + p.yy, square = bulk + 2 * p.yo;
    const bool vanished = square <= 64 * std::numeric_limits<T>::epsilon() * bulk;
    p.stretch = vanished ? 0 : p.size / std::max(p.size * std::sqrt(square), T(kLeastNorm));
    imprecise_ |= vanished && present(row % K);
    if (H == 0) return;

    T* hidden = class_hidden_[row];
    const T *dots = dots_[row] + R, *along = basis_.along + R, *bias = in_.scale[kHiddenBias].data;
    each_vector<T>(H, [&](auto v) { v.set(hidden, p.size * (v(dots) + v(along)) + v(bias)); });
    if (pairwise()) {
      scale_.gains(query_hidden_, hidden, M, pair_gain_[row]);
    } else {
      scale_.gains({}, hidden, 1, &p.gain);
    }
  }

  void softmax(Index first, bool want_logs, int threads) {
    std::atomic<bool> cancelled = false;
    threads = threads_for(150.0 * K * M, threads);
    parallel_ranges(ceil_div(M, kLanes<T>), threads, [&](Index begin, Index end) {
      V most{};
      each_vector<T>(begin * kLanes<T>, std::min(end * kLanes<T>, M),
                     [&](auto v) { most = max(v.masked(write_logits(first, v)), most); });
      // Rounding in one distance barely moves a softmax whose other distances are larger.
      if (max_lanes(most) >= 2) cancelled = true;
      for (Index i = begin; i < end; ++i) normalise(first, {i * kLanes<T>}, want_logs);
    });
    imprecise_ |= cancelled;
  }

  // Fills whole vectors of log_probs_. Returns how many of each query's distances are far below
  // their bulk.
  RAILKERN_INLINE V write_logits(Index first, auto v) {
    constexpr T kCancelled = 16;
    V cancelled{};
    for (Index k = 0; k < K; ++k) {
      const Difference<V> d = difference(first + k, v);
      V distance = d.zz - 2 * d.zy + d.yy, bulk = d.zz + d.yy;
      if (scaled()) {
        const V gain = pairwise() ? v(pair_gain_[first + k]) : splat<T>(1);
        distance = gain * gain * d.square();
        bulk = gain * gain * d.bulk();
      }
      if (!present(k)) distance = splat(std::numeric_limits<T>::max());
      cancelled = bulk > kCancelled * max(distance, splat<T>(1)) ? cancelled + 1 : cancelled;
      store(log_probs_[k] + v.at, -distance);
    }
    return cancelled;
  }

  void normalise(Index first, Whole<T> v, bool want_logs) {
    const Matrix<T> logits = log_probs_, probs = probs_.from(first);
    V top = splat(std::numeric_limits<T>::lowest()), total{};
    for (Index k = 0; k < K; ++k) top = max(v(logits[k]), top);
    for (Index k = 0; k < K; ++k) {
      const V odds = exp(v(logits[k]) - top);
      total += odds;
      v.set(probs[k], odds);
    }
    const V shrink = 1 / total;
    for (Index k = 0; k < K; ++k) v.set(probs[k], v(probs[k]) * shrink);
    if (!want_logs) return;
    const V shift = log(total) + 0 * total;  // the product keeps a NaN
    for (Index k = 0; k < K; ++k) v.set(logits[k], v(logits[k]) - top - shift);
  }

  bool imprecise_ = false;
};

}  // namespace railkern
