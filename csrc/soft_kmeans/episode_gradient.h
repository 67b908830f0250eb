// Goes back through an episode's steps, passing gradients between its paths.
#pragma once

#include "soft_kmeans/episode.h"
#include "soft_kmeans/path_gradient.h"

namespace railkern {

template <class T>
class EpisodeGradient : public Episode<T, PathGradient<T>> {
  using Base = Episode<T, PathGradient<T>>;
  using Base::K, Base::masses_, Base::paths_, Base::task_;
  using V = Vec<T>;

 public:
  EpisodeGradient(const Clustering& task, const ClusteringInputs<const T>& in, int threads)
      : Base(task, in, threads, true), M(task.queries), d_mean_(K, M) {}

  // Follows run(). Path p adds the learned scale's gradients to d_scale(p), not to d_in.
  void pull_back(Index episode, const ClusteringOutputs<const T>& d_out,
                 const ClusteringInputs<T>& d_in, auto d_scale) {
    T* const d_weight = d_in.query_weight[episode];
    if (d_weight) std::fill_n(d_weight, M, 0);
    load_by_class(d_out.log_probs[episode], d_mean_);

    for (Index step = task_.steps; step >= 0; --step) {
      this->each_path(this->threads_, [&](Index p, int threads) {
        PathGradient<T>& path = *paths_[p];
        if (step == task_.steps) {
          path.d_scale = d_scale(p);
          path.begin(d_out.prototypes[p][episode], this->sheets_[0].masses);
          seed_from_outputs(path, paths_.size() > 1 ? d_out.path_log_probs[p][episode] : nullptr);
        } else {
          seed_from_masses(path, step);
        }
        path.step_back(step, threads);
        if (step > 0) return;
        path.finish(episode, d_in.support[p][episode], d_in.query[p][episode], threads);
      });
      if (step > 0) pull_back_masses(step, this->in_.query_weight[episode], d_weight);
    }
  }

 private:
  void load_by_class(const T* by_query, Grid<T>& by_class) const {
    if (by_query) return transpose_matrix<T>({{by_query, K}, M}, K, by_class);
    by_class.fill(0);
  }

  // Here d_mean_ is the gradient of the log of the mean confidence. A path's share of that mean
  // comes from the paths alone: a large logarithm of the mean has rounded away their number.
  void seed_from_outputs(PathGradient<T>& path, const T* d_own) const {
    load_by_class(d_own, path.d_log_probs);
    for (Index k = 0; k < K; ++k) {
      each_vector<T>(M, [&](auto v) {
        const V own = v(path.log_probs(0)[k]);
        V odds{};
        for (const auto& other : paths_) odds += exp(v(other->log_probs(0)[k]) - own);
        v.add(path.d_log_probs[k], v(d_mean_[k]) / odds);
      });
    }
  }

  // Here it is that of the mean confidence itself.
  void seed_from_masses(PathGradient<T>& path, Index step) const {
    for (Index k = 0; k < K; ++k) {
      each_vector<T>(M, [&](auto v) {
        v.set(path.d_log_probs[k], v(path.probs(step, 0)[k]) * v(d_mean_[k]) * this->per_path_);
      });
    }
  }

  void pull_back_masses(Index step, const T* weight, T* d_weight) {
    for (Index k = 0; k < K; ++k) {
      each_vector<T>(M, [&](auto v) {
        V d_mass{};
        for (const auto& path : paths_) d_mass += masses_.shots[k] ? v(path->d_masses[k]) : V{};
        v.set(d_mean_[k], weight ? d_mass * v(weight) : d_mass);
        if (weight) v.add(d_weight, d_mass * this->mean_prob(step - 1, 0, k, v));
      });
    }
  }

  const Index M;
  Grid<T> d_mean_;
};

}  // namespace railkern
