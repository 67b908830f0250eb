// Runs the paths of an episode in step, and averages their confidences.
#pragma once

#include <optional>

#include "soft_kmeans/path.h"

namespace railkern {

// Multiply-adds for one path of one episode, roughly.
inline double work_of(const Clustering& task) {
  const double per_feature = 8.0 + 2.0 * task.hidden + 2.0 * task.classes * (task.steps + 1);
  return per_feature * (task.queries + task.classes) * task.features[0];
}

// Workspace for one episode at a time.
template <class T, class PathType = Path<T>>
class Episode {
 public:
  using V = Vec<T>;

  Episode(const Clustering& task, const ClusteringInputs<const T>& in, int threads,
          bool for_gradient = false)
      : task_(task),
        in_(in),
        threads_(threads),
        M(task.queries),
        K(task.classes),
        masses_(task, for_gradient),
        paths_(task.features.size()),
        log_probs_(K, M),
        work_(work_of(task)),
        per_path_(T(1) / paths_.size()) {}

  // A path is made, used and freed on one thread, so its memory stays in that core's cache.
  ~Episode() {
    each_path([&](Index p, int) { paths_[p].reset(); });
  }

  // Returns whether the result is as precise as the direct formula's.
  bool run(Index episode) {
    count_shots(episode);
    each_path([&](Index p, int threads) {
      if (!paths_[p]) paths_[p].emplace(task_, in_, masses_, p);
      paths_[p]->load(episode, threads);
      paths_[p]->score(0, threads);
    });
    for (Index step = 1; step <= task_.steps; ++step) {
      share_queries(episode, step);
      each_path([&](Index p, int threads) { paths_[p]->score(step, threads); });
    }
    average_log_probs();
    return std::ranges::none_of(paths_, [](auto& path) { return path->imprecise(); });
  }

  void write(Index episode, const ClusteringOutputs<T>& out) {
    write_log_probs(log_probs_, out.log_probs[episode]);
    each_path([&](Index p, int threads) {
      const PathType& path = *paths_[p];
      path.write_prototypes({out.prototypes[p][episode], task_.features[p]}, threads);
      if (paths_.size() > 1) write_log_probs(path.log_probs(), out.path_log_probs[p][episode]);
    });
  }

 protected:
  Index first_row(Index step) const { return masses_.kept == 1 ? 0 : step * K; }

  // Calls body(path's index, its threads).
  void each_path(auto body) {
    share_out(paths_.size(), work_, threads_, [&](Index begin, Index end, int threads) {
      for (Index p = begin; p < end; ++p) body(p, threads);
    });
  }

  V mean_prob(Index step, Index k, auto v) const {
    V total{};
    for (const auto& path : paths_) total += v(path->probs(step)[k]);
    return total * per_path_;
  }

  const Clustering& task_;
  const ClusteringInputs<const T>& in_;
  const int threads_;
  const Index M, K;
  Masses<T> masses_;
  std::vector<std::optional<PathType>> paths_;
  Grid<T> log_probs_;
  const double work_;
  const T per_path_;

 private:
  // A class with no support gets a support mean of zero with a mass of 1, and no queries.
  void count_shots(Index episode) {
    masses_.shots.fill(0);
    for (Index n = 0; n < task_.shots; ++n) {
      if (const auto label = task_.labels[episode][n]; label >= 0) ++masses_.shots[label];
    }
    masses_.of_rows.fill(0);
    for (Index row = 0; row < masses_.kept * K; ++row) {
      const T own = std::max<Index>(masses_.shots[row % K], 1);
      masses_.total[row] = masses_.of_rows[row][M + row % K] = own;
    }
  }

  void share_queries(Index episode, Index step) {
    const T* weight = in_.query_weight[episode];
    for (Index k = 0; k < K; ++k) {
      if (masses_.shots[k] == 0) continue;
      T* mass = masses_.of_rows[first_row(step) + k];
      masses_.total[first_row(step) + k] = masses_.shots[k] + sum<T>(M, [&](auto v) {
                                             V share = mean_prob(step - 1, k, v);
                                             if (weight)
                                               share = v(weight) == 0 ? V{} : share * v(weight);
                                             v.set(mass, share);
                                             return share;
                                           });
    }
  }

  void average_log_probs() {
    for (Index k = 0; k < K; ++k) {
      each_vector<T>(M, [&](auto v) {
        V top = v(paths_[0]->log_probs()[k]), total{};
        if (paths_.size() == 1) return v.set(log_probs_[k], top);
        for (const auto& path : paths_) top = max(v(path->log_probs()[k]), top);
        for (const auto& path : paths_) total += exp(v(path->log_probs()[k]) - top);
        v.set(log_probs_[k], top + log(total * per_path_) + 0 * total);
      });
    }
  }

  void write_log_probs(Matrix<const T> by_class, T* out) const {
    transpose_matrix<T>({by_class, K}, M, {out, K});
    for (Index k = 0; k < K; ++k) {
      for (Index m = 0; masses_.shots[k] == 0 && m < M; ++m) {
        out[m * K + k] = -std::numeric_limits<T>::infinity();
      }
    }
  }
};

}  // namespace railkern
