// Runs the paths of an episode in step, and averages their confidences.
#pragma once

#include "core/transpose.h"
#include "soft_kmeans/path.h"

namespace railkern {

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
        K(task.classes),
        route_(task, for_gradient),
        masses_{Buffer<Index>(K), Buffer<T>(route_.segments * K)},
        paths_(task.features.size()),
        work_(work_of(task)),
        per_path_(T(1) / paths_.size()) {
    // Workers take whole segments, unless those are too few and a block has work for all threads.
    const double step = work_ * paths_.size() / (task.steps + 1);
    Index workers = std::min<Index>(route_.segments, threads_for(2 * step, threads));
    if (2 * workers <= threads_for(step / route_.blocks() / 4, threads)) workers = 1;
    for (Index n = 0; n < workers; ++n) {
      sheets_.push_back({Grid<T>(checked_product(route_.kept_steps, K), route_.block_size()),
                         Grid<T>(paths_.size() > 1 ? K : 0, route_.block_size())});
    }
  }

  // A path is made, used and freed on one thread, so its memory stays in that core's cache.
  ~Episode() {
    each_path(threads_, [&](Index p, int) { paths_[p].reset(); });
  }

  // Returns whether the result is as precise as the direct formula's. `out` may be absent.
  bool run(Index episode, const ClusteringOutputs<T>* out) {
    count_shots(episode);
    each_path(threads_, [&](Index p, int threads) {
      if (!paths_[p]) paths_[p].emplace(task_, in_, route_, masses_, p, sheets_.size());
      paths_[p]->load(episode, out ? out->prototypes[p][episode] : nullptr, threads);
    });
    for (Index step = 0; step <= task_.steps; ++step) {
      if (step) each_path(threads_, [&](Index p, int threads) { paths_[p]->place(step, threads); });
      each_block([&](const QueryBlock& block, int threads) {
        each_path(threads, [&](Index p, int own) { paths_[p]->score(step, block, own); });
        if (step == task_.steps) return finish(episode, block, out);
        const Matrix<const T> masses = share_queries(episode, step, block);
        each_path(threads,
                  [&](Index p, int own) { paths_[p]->absorb(step + 1, block, masses, own); });
      });
      if (sizeof(T) < sizeof(double) && !is_precise()) return false;
    }
    each_path(threads_, [&](Index p, int threads) {
      if (out)
        paths_[p]->write_prototypes({out->prototypes[p][episode], task_.features[p]}, threads);
    });
    return is_precise();
  }

 protected:
  // One worker's numbers for each class and each query of a block.
  struct Sheet {
    Grid<T> masses, log_probs;
  };

  // Calls body(path's index, its threads).
  void each_path(int threads, auto body) {
    share_out(paths_.size(), work_, threads, [&](Index begin, Index end, int own) {
      for (Index p = begin; p < end; ++p) body(p, own);
    });
  }

  RAILKERN_INLINE V mean_prob(Index step, Index worker, Index k, auto v) const {
    V total{};
    for (const auto& path : paths_) total += v(path->probs(step, worker)[k]);
    return total * per_path_;
  }

  Matrix<const T> log_probs(Index worker) const {
    return paths_.size() > 1 ? sheets_[worker].log_probs : paths_[0]->log_probs(worker);
  }

  const Clustering& task_;
  const ClusteringInputs<const T>& in_;
  const int threads_;
  const Index K;
  const Route<T> route_;
  Masses<T> masses_;
  std::vector<std::optional<PathType>> paths_;
  std::vector<Sheet> sheets_;
  const double work_;
  const T per_path_;

 private:
  bool is_precise() const {
    return std::ranges::all_of(paths_, [](auto& path) { return path->is_precise(); });
  }

  // Calls body(block, its threads).
  void each_block(auto body) {
    const Index workers = sheets_.size();
    parallel_ranges(workers, threads_, [&](Index worker, Index) {
      const auto edge = [&](Index n) {
        return route_.segments * n / workers * route_.blocks_in_segment;
      };
      for (Index index = edge(worker); index < edge(worker + 1); ++index) {
        body(route_.block(index, worker), workers > 1 ? 1 : threads_);
      }
    });
  }

  void count_shots(Index episode) {
    masses_.shots.fill(0);
    for (Index n = 0; n < task_.shots; ++n) {
      if (const auto label = task_.labels[episode][n]; label >= 0) ++masses_.shots[label];
    }
  }

  // The mass that each query gives each prototype of the next step.
  Matrix<const T> share_queries(Index episode, Index step, const QueryBlock& block) {
    const Matrix<T> masses = sheets_[block.worker].masses.from(route_.first_row(step + 1));
    const Matrix<const T> lone = paths_[0]->probs(step, block.worker);
    const T* const weight =
        in_.query_weight.data ? in_.query_weight[episode] + block.first : nullptr;
    for (Index k = 0; k < K; ++k) {
      const bool present = masses_.shots[k] > 0, is_lone = paths_.size() == 1;
      T& total = masses_.of_queries[block.segment * K + k];
      total =
          (block.opens_segment ? 0 : total) + sum<T>(block.count, [&](auto v) {
            V mass = !present ? V{} : is_lone ? v(lone[k]) : mean_prob(step, block.worker, k, v);
            if (weight) mass = v(weight) == 0 || !present ? V{} : mass * v(weight);
            store(masses[k] + v.at, mass);
            return mass;
          });
    }
    return masses;
  }

  void finish(Index episode, const QueryBlock& block, const ClusteringOutputs<T>* out) {
    if (paths_.size() > 1) average_log_probs(block);
    if (!out) return;
    write_log_probs(block, log_probs(block.worker), out->log_probs[episode]);
    for (std::size_t p = 0; p < out->path_log_probs.size(); ++p) {
      write_log_probs(block, paths_[p]->log_probs(block.worker), out->path_log_probs[p][episode]);
    }
  }

  void average_log_probs(const QueryBlock& block) {
    for (Index k = 0; k < K; ++k) {
      each_vector<T>(block.count, [&](auto v) {
        const auto of = [&](const auto& path) { return v(path->log_probs(block.worker)[k]); };
        V top = of(paths_[0]), total{};
        for (const auto& path : paths_) top = max(of(path), top);
        for (const auto& path : paths_) total += exp(of(path) - top);
        v.set(sheets_[block.worker].log_probs[k], top + log(total * per_path_) + 0 * total);
      });
    }
  }

  void write_log_probs(const QueryBlock& block, Matrix<const T> by_class, T* all) const {
    const Matrix<T> out{all + block.first * K, K};
    transpose_matrix<T>({by_class, K}, block.count, out);
    for (Index k = 0; k < K; ++k) {
      for (Index m = 0; masses_.shots[k] == 0 && m < block.count; ++m) {
        out[m][k] = -std::numeric_limits<T>::infinity();
      }
    }
  }
};

}  // namespace railkern
