// A path that has kept all its steps, and goes back through them. The steps pass only numbers
// per query and class; the features' gradients follow at the end from two matrix products.
#pragma once

#include "soft_kmeans/path.h"

namespace railkern {

template <class T>
class PathGradient : public Path<T> {
  using Base = Path<T>;
  using Base::basis_, Base::blend_, Base::class_hidden_, Base::dots_, Base::masses_, Base::task_;
  using Base::D, Base::H, Base::K, Base::M, Base::R;
  using Base::pair_gain_, Base::prototypes_, Base::query_hidden_, Base::scale_;
  using V = Vec<T>;

 public:
  using Base::Base;

  // The episode sets this before each step back: the gradient of this path's log confidence.
  Grid<T> d_log_probs{K, M};
  // Each step back leaves here the gradient of that step's masses.
  Grid<T> d_masses{K, R};
  // Where the learned scale's gradients are added.
  std::vector<Batched<T>> d_scale;

  // d_prototypes may be absent.
  void begin(const T* d_prototypes, int threads) {
    for (Buffer<T>* each : {&d_square_, &d_along_, &d_norm_, &d_query_gain_}) each->fill(0);
    d_query_hidden_.fill(0);
    d_masses.fill(0);
    d_prototypes_ = {d_prototypes, D};
    if (!d_prototypes || task_.steps == 0) return;

    const Grid<T> prototypes(K, D);
    this->write_prototypes(prototypes, threads);
    dot_rows<T>({d_prototypes_, K}, {this->query_, M}, D, d_masses, threads);
    for (Index k = 0; k < K; ++k) {
      const T own = dot<T>(d_prototypes_[k], prototypes[k], D);
      const T shrink = 1 / masses_.total[task_.steps * K + k];
      each_vector<T>(M, [&](auto v) { v.set(d_masses[k], (v(d_masses[k]) - own) * shrink); });
    }
  }

  void step_back(Index step, int threads) {
    const Index first = step * K;
    if (step < task_.steps) d_masses.fill(0);
    pull_back_softmax(first);
    for (Index k = 0; k < K; ++k) pull_back_prototype(first + k, pull_back_distances(first + k));

    combine_rows<T>(as_is(d_dots_.from(first), K), {basis_.rows, R + H}, D, d_points_.from(first),
                    threads);
    // The first blend is constant.
    if (step > 0) dot_rows<T>({d_points_.from(first), K}, {basis_.rows, R}, D, d_blend_, threads);
    for (Index k = 0; k < K; ++k) pull_back_blend(first + k, step > 0);
  }

  void finish(Index episode, T* d_support, T* d_query, int threads) {
    const Matrix<T> d_queries{d_query, D}, d_means = d_rest_;
    pull_back_rows(0, M, d_queries, threads);
    pull_back_rows(M, K + H, d_rest_, threads);
    if (H) pull_back_first_layer(d_queries, threads);

    if (d_prototypes_.data) {
      const Index first = task_.steps * K;
      const Grid<T> per_mass(K, D);
      for (Index k = 0; k < K; ++k) {
        set_scaled(per_mass[k], 1 / masses_.total[first + k], d_prototypes_[k], D);
        add_scaled<T>(d_means[k], masses_.shots[k], per_mass[k], D);
      }
      combine_rows<T>(transposed(masses_.of_rows.from(first), M), {per_mass, K}, D, d_queries,
                      threads, Into::kAdd);
    }
    for (Index n = 0; n < task_.shots; ++n) {
      if (const auto k = task_.labels[episode][n]; k >= 0) {
        set_scaled(d_support + n * D, T(1) / masses_.shots[k], d_means[k], D);
      } else {
        std::fill_n(d_support + n * D, D, 0);
      }
    }
  }

 private:
  struct PrototypeGradient {
    T size = 0, yy = 0, yo = 0, b = 0;  // b is stretch times gain
  };

  // Leaves the gradient of the distances in d_log_probs.
  void pull_back_softmax(Index first) {
    each_vector<T>(M, [&](auto v) {
      V total{};
      for (Index k = 0; k < K; ++k) total += this->present(k) ? v(d_log_probs[k]) : V{};
      for (Index k = 0; k < K; ++k) {
        const V d_distance = v(this->probs_[first + k]) * total - v(d_log_probs[k]);
        v.set(d_log_probs[k], this->present(k) ? d_distance : V{});
      }
    });
  }

  PrototypeGradient pull_back_distances(Index row) {
    T* d_distances = d_log_probs[row % K];
    std::fill_n(d_dots_[row] + M, K + H, 0);
    V d_b{}, d_yy{}, d_yo{};
    each_vector<T>(M, [&](auto v) {
      const Difference<V> forward = this->difference(row, v);
      V d_square = v(d_distances);
      if (this->pairwise()) {
        const V gain = v(pair_gain_[row]);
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

  void pull_back_prototype(Index row, PrototypeGradient d) {
    const auto& p = prototypes_[row];
    if (H) {
      d_hidden_.fill(0);
      if (this->pairwise()) {
        scale_.pull_back(query_hidden_, class_hidden_[row], M, d_log_probs[row % K],
                         d_query_hidden_, d_hidden_, d_scale);
      } else {
        T d_gain = d.b * p.stretch;
        scale_.pull_back({}, class_hidden_[row], 1, &d_gain, {}, d_hidden_, d_scale);
      }
      d.size = sum<T>(H, [&](auto v) {
        const V d_hidden = v(d_hidden_.data());
        v.add(d_scale[kHiddenBias].data, d_hidden);
        v.set(d_dots_[row] + R, p.size * d_hidden);
        v.add(d_along_ + R, p.size * d_hidden);
        return d_hidden * (v(dots_[row] + R) + v(basis_.along + R));
      });
    }
    if (this->scaled()) {
      const T d_stretch = d.b * p.gain;
      if (p.stretch == p.size / T(kLeastNorm)) {
        d.size += d_stretch / T(kLeastNorm);
      } else {
        const T d_square = -d_stretch * p.stretch * p.stretch * p.stretch / 2;
        d.yy += d_square;
        d.yo += 2 * d_square;
      }
    }
    add_scaled<T>(d_dots_[row], d.yy, blend_[row], R);
    add_scaled<T>(d_along_, d.yo, blend_[row], R);
    d_prototype_[row % K] = d;
  }

  // blend = mass * norm / weight, with weight = sum of mass * norm, and size = weight / total.
  void pull_back_blend(Index row, bool varies) {
    const Index k = row % K;
    const auto& p = prototypes_[row];
    const PrototypeGradient d = d_prototype_[k];
    const T *mass = masses_.of_rows[row], d_weight = d.size / masses_.total[row];
    if (!varies) return add_scaled<T>(d_norm_, d_weight, mass, R);

    T* d_blend = d_blend_[k];
    const T mean = sum<T>(R, [&](auto v) {
      const V total = v(d_blend) + d.yy * v(dots_[row]) + d.yo * v(basis_.along.data());
      v.set(d_blend, total);
      return total * v(blend_[row]);
    });
    each_vector<T>(R, [&](auto v) {
      const V d_product = (v(d_blend) - mean) * (1 / p.weight) + d_weight;
      v.add(d_masses[k], d_product * v(basis_.norm.data()) - d_weight * p.size);
      v.add(d_norm_, d_product * v(mass));
    });
  }

  // The gradients of `count` rows of the basis, as they were before normalising.
  void pull_back_rows(Index first, Index count, Matrix<T> out, int threads) const {
    const Index stacked = (task_.steps + 1) * K;
    const Index block = std::max<Index>(6, 4096 / D / 6 * 6);
    threads = threads_for((2.0 * stacked + 8) * count * D, threads);
    parallel_ranges(count, threads, [&](Index begin, Index end) {
      for (; begin < end; begin += block) {
        const Index top = first + begin, rows = std::min(block, end - begin);
        const Index blended = std::clamp<Index>(R - top, 0, rows);
        combine_rows<T>(transposed(d_dots_.from(0, top), rows), {this->points_, stacked}, D,
                        out.from(begin), 1);
        combine_rows<T>(transposed(blend_.from(0, top), blended), {d_points_, stacked}, D,
                        out.from(begin), 1, Into::kAdd);
        for (Index r = top; r < top + blended; ++r) {
          basis_.pull_back(r, {d_square_[r], d_along_[r], d_norm_[r]}, this->origin_,
                           out[r - first]);
        }
      }
    });
  }

  void pull_back_first_layer(Matrix<T> d_queries, int threads) {
    const Matrix<const T> weights = this->weights_for_queries();
    const Matrix<T> d_weights{d_scale[kHiddenWeight].data, weights.stride};
    for (Index h = 0; h < H; ++h) {
      T* to = d_weights[h] + (this->pairwise() ? D : 0);
      const T *origin = this->origin_, *through_dots = d_rest_[K + h], d_along = d_along_[R + h];
      each_vector<T>(D, [=](auto v) { v.add(to, v(through_dots) + d_along * v(origin)); });
    }
    if (!this->pairwise()) {
      scale_.pull_back(query_hidden_, this->in_.scale[kHiddenBias].data, M, d_query_gain_,
                       d_query_hidden_, d_scale[kHiddenBias].data, d_scale);
    }
    combine_rows<T>(as_is<T>(d_query_hidden_, H), {this->query_, M}, D, d_weights, threads,
                    Into::kAdd);
    combine_rows<T>(transposed<T>(d_query_hidden_, M), {weights, H}, D, d_queries, threads,
                    Into::kAdd);
  }

  Matrix<const T> d_prototypes_{};
  Buffer<T> d_square_{R}, d_along_{R + H}, d_norm_{R}, d_query_gain_{M}, d_hidden_{H};
  Buffer<PrototypeGradient> d_prototype_{K};
  Grid<T> d_query_hidden_{H, M}, d_blend_{K, R};
  Grid<T> d_dots_{this->kept_ * K, R + H}, d_points_{this->kept_ * K, D};
  Grid<T> d_rest_{K + H, D};  // of the support means and the scale's weights
};

}  // namespace railkern
