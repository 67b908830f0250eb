// A path that has kept all its steps, with its queries as one block, and goes back through them.
// The queries' gradients follow at the end, from two matrix products over all steps.
#pragma once

#include "soft_kmeans/path.h"

namespace railkern {

template <class T>
class PathGradient : public Path<T> {
  using Base = Path<T>;
  using Base::by_weights_, Base::class_hidden_, Base::classes_, Base::points_, Base::prototypes_;
  using Base::D, Base::H, Base::K, Base::masses_, Base::task_;
  using V = Vec<T>;
  const Index M = task_.queries, stacked_ = (task_.steps + 1) * K;

 public:
  using Base::Base;

  // The episode sets this before each step back: the gradient of this path's log confidence.
  Grid<T> d_log_probs{K, M};
  // Each step back but the last leaves here the gradient of that step's masses.
  Grid<T> d_masses{K, M};
  // Where the learned scale's gradients are added.
  std::vector<Batched<T>> d_scale;

  // d_prototypes may be absent. `masses` are the episode's, for every step.
  void begin(const T* d_prototypes, Matrix<const T> masses) {
    for (Buffer<T>* each :
         {&d_square_, &d_along_, &d_norm_, &d_query_gain_, &d_mean_norm_, &d_weights_along_}) {
      each->fill(0);
    }
    d_query_hidden_.fill(0);
    d_means_.fill(0);
    d_prototypes_ = {d_prototypes, D};
    all_masses_ = masses;
  }

  void step_back(Index step, int threads) {
    const Index first = step * K;
    const Confidence<T> confidence = this->confidence(step, this->route_.block(0, 0));
    pull_back_softmax(step);
    for (Index k = 0; k < K; ++k) {
      d_numbers_[k] = pull_back_gain(first + k, pull_back_distances(confidence, k, first + k));
    }

    const Matrix<T> d_points = d_sums_.from(first);
    combine_rows<T>(as_is(d_dots_.from(first), K), queries().rows(), D, d_points, threads);
    if (H) {
      combine_rows<T>(as_is(d_by_weights_.from(first), K), {classes_.for_prototypes, H}, D,
                      d_points, threads, Into::kAdd);
    }
    for (Index k = 0; k < K; ++k) pull_back_point(k, first + k, step == task_.steps);
    if (step == 0) return;
    dot_rows<T>({d_sums_.from(first), K}, queries().rows(), D, d_masses, threads);
    for (Index k = 0; k < K; ++k) pull_back_pull(k, first + k);
  }

  void finish(Index episode, T* d_support, T* d_query, int threads) {
    pull_back_queries({d_query, D}, threads);
    if (H) pull_back_first_layer({d_query, D}, threads);
    for (Index k = 0; k < K; ++k) {
      classes_.means.pull_back(k, {0, 0, d_mean_norm_[k]}, classes_.origin, d_means_[k]);
    }
    for (Index n = 0; n < task_.shots; ++n) {
      if (const auto k = task_.labels[episode][n]; k >= 0) {
        set_scaled(d_support + n * D, T(1) / masses_.shots[k], d_means_[k], D);
      } else {
        std::fill_n(d_support + n * D, D, 0);
      }
    }
  }

 private:
  struct PrototypeGradient {
    T size = 0, yy = 0, yo = 0, b = 0;  // b is stretch times gain
    T weight = 0;                       // through y alone
  };

  const Queries<T>& queries() const { return this->queries_[0]; }

  // Leaves the gradient of the distances in d_log_probs.
  void pull_back_softmax(Index step) {
    const Matrix<const T> probs = this->probs(step, 0);
    each_vector<T>(M, [&](auto v) {
      V total{};
      for (Index k = 0; k < K; ++k) total += masses_.shots[k] ? v(d_log_probs[k]) : V{};
      for (Index k = 0; k < K; ++k) {
        const V d_distance = v(probs[k]) * total - v(d_log_probs[k]);
        v.set(d_log_probs[k], masses_.shots[k] ? d_distance : V{});
      }
    });
  }

  PrototypeGradient pull_back_distances(const Confidence<T>& confidence, Index k, Index row) {
    T* const d_distances = d_log_probs[k];
    V d_b{}, d_yy{}, d_yo{};
    each_vector<T>(M, [&](auto v) {
      const Difference<V> forward = confidence.difference(k, v);
      V d_square = v(d_distances);
      if (classes_.pairwise) {
        const V gain = v(confidence.pair_gain[k]);
        v.set(d_distances, 2 * gain * d_square * forward.square());  // now that of the gains
        d_square *= gain * gain;
      }
      const Difference<V> d = forward.pull_back(d_square);
      v.set(d_dots_[row], d.zy);
      v.add(d_query_gain_, d.a);
      v.add(d_square_, d.zz);
      v.add(d_along_, d.zo);
      d_b += d.b;
      d_yy += d.yy;
      d_yo += d.yo;
    });
    return {.yy = sum_lanes(d_yy), .yo = sum_lanes(d_yo), .b = sum_lanes(d_b)};
  }

  PrototypeGradient pull_back_gain(Index row, PrototypeGradient d) {
    if (!classes_.scaled) return {.yy = d.yy};
    const Prototype<T>& p = prototypes_[row];
    const T size = p.size(), d_stretch = d.b * p.gain;
    if (H) {
      d_hidden_.fill(0);
      if (classes_.pairwise) {
        classes_.scale.pull_back(queries().hidden, class_hidden_[row], M, d_log_probs[row % K],
                                 d_query_hidden_, d_hidden_, d_scale);
      } else {
        T d_gain = d.b * p.stretch;
        classes_.scale.pull_back({}, class_hidden_[row], 1, &d_gain, {}, d_hidden_, d_scale);
      }
      d.size = sum<T>(H, [&](auto v) {
        const V d_hidden = v(d_hidden_.data());
        v.add(d_scale[kHiddenBias].data, d_hidden);
        v.set(d_by_weights_[row], size * d_hidden);
        v.add(d_weights_along_, size * d_hidden);
        return d_hidden * (v(by_weights_[row]) + v(classes_.weights_along.data()));
      });
    }
    if (p.stretch == size / T(kLeastNorm)) {
      d.size += d_stretch / T(kLeastNorm);
    } else {
      const T d_square = -d_stretch * p.stretch * p.stretch * p.stretch / 2;
      d.yy += d_square;
      d.yo += 2 * d_square;
    }
    return d;
  }

  // y = (sums + own * mean) / weight. Turns y's gradient into that of the sums.
  void pull_back_point(Index k, Index row, bool is_output) {
    const Prototype<T>& p = prototypes_[row];
    PrototypeGradient& d = d_numbers_[k];
    const T *y = points_[row], *origin = classes_.origin, *mean = classes_.means.rows[k];
    T *const d_sums = d_sums_[row], *const d_mean = d_means_[k];
    if (is_output && d_prototypes_.data) {
      const T* const d_prototype = d_prototypes_[k];
      add_scaled(d_sums, p.size(), d_prototype, D);
      // With no norms the size is 1, whatever the masses.
      if (classes_.scaled) {
        d.size += sum<T>(D, [=](auto v) { return v(d_prototype) * (v(y) + v(origin)); });
      }
    }
    const T shrink = 1 / p.weight(), own = p.own, d_yy = d.yy, d_yo = d.yo;
    d.weight = -sum<T>(D, [=](auto v) {
      const V total = (v(d_sums) + 2 * d_yy * v(y) + d_yo * v(origin)) * shrink;
      v.set(d_sums, total);
      v.add(d_mean, own * total);
      return total * v(y);
    });
    if (!classes_.scaled) return;
    const T d_own = sum<T>(D, [=](auto v) { return v(d_sums) * (v(mean) - v(y)); });
    d_mean_norm_[k] += masses_.own(k) * (d_own + d.size / p.total);
  }

  // A query pulls with its mass times its norm. d_masses holds the sums' gradient along each.
  void pull_back_pull(Index k, Index row) {
    const Prototype<T>& p = prototypes_[row];
    const T d_weight = d_numbers_[k].weight, through_size = d_numbers_[k].size / p.total;
    each_vector<T>(M, [&, size = p.size()](auto v) {
      const V norm = v(queries().basis.norm.data()), d_pull = v(d_masses[k]) + d_weight;
      v.set(d_masses[k], d_pull * norm + through_size * (norm - size));
      v.add(d_norm_, (d_pull + through_size) * v(all_masses_[row]));
    });
  }

  void pull_back_queries(Matrix<T> out, int threads) const {
    const Matrix<const T> pull = classes_.scaled ? this->sheets_[0].scaled_masses : all_masses_;
    const Index block = std::max<Index>(stacked_ < 64 ? 6 : 48, 4096 / D / 6 * 6);
    threads = threads_for((2.0 * stacked_ + 8) * M * D, threads);
    // Threads take whole blocks, since a product picks its route by its size.
    parallel_ranges(ceil_div(M, block), threads, [&](Index begin, Index end) {
      for (Index top = begin * block; top < std::min(end * block, M); top += block) {
        const Index rows = std::min(block, M - top);
        combine_rows<T>(transposed(d_dots_.from(0, top), rows), {points_, stacked_}, D,
                        out.from(top), 1);
        if (task_.steps > 0) {  // in the first, no query pulls
          combine_rows<T>(transposed(pull.from(K, top), rows), {d_sums_.from(K), stacked_ - K}, D,
                          out.from(top), 1, Into::kAdd);
        }
        for (Index m = top; m < top + rows; ++m) {
          queries().basis.pull_back(m, {d_square_[m], d_along_[m], d_norm_[m]}, classes_.origin,
                                    out[m]);
        }
      }
    });
  }

  void pull_back_first_layer(Matrix<T> d_queries, int threads) {
    const Matrix<T> d_weights{d_scale[kHiddenWeight].data, classes_.for_queries.stride};
    const Matrix<T> for_prototypes = d_weights.from(0, classes_.pairwise ? D : 0);
    combine_rows<T>(transposed<T>(d_by_weights_, H), {points_, stacked_}, D, for_prototypes,
                    threads, Into::kAdd);
    for (Index h = 0; h < H; ++h) {
      add_scaled<T>(for_prototypes[h], d_weights_along_[h], classes_.origin, D);
    }
    if (!classes_.pairwise) {
      classes_.scale.pull_back(queries().hidden, classes_.hidden_bias, M, d_query_gain_,
                               d_query_hidden_, d_scale[kHiddenBias].data, d_scale);
    }
    combine_rows<T>(as_is<T>(d_query_hidden_, H), {{this->rows_.table, D}, M}, D, d_weights,
                    threads, Into::kAdd);
    combine_rows<T>(transposed<T>(d_query_hidden_, M), {classes_.for_queries, H}, D, d_queries,
                    threads, Into::kAdd);
  }

  Matrix<const T> d_prototypes_{}, all_masses_{};
  Buffer<T> d_square_{M}, d_along_{M}, d_norm_{M}, d_query_gain_{M};
  Buffer<T> d_mean_norm_{K}, d_hidden_{H}, d_weights_along_{H};
  Buffer<PrototypeGradient> d_numbers_{K};
  Grid<T> d_query_hidden_{H, M}, d_means_{K, D};
  Grid<T> d_dots_{stacked_, M}, d_by_weights_{H ? stacked_ : 0, H}, d_sums_{stacked_, D};
};

}  // namespace railkern
