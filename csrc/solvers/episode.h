// One episode of a solver, from its rows to its scores. Threads take whole episodes.
#pragma once

#include "solvers/geometry.h"
#include "solvers/solvers.h"

namespace railkern {

template <class T>
class SolverEpisode {
 public:
  SolverEpisode(const SolverTask<T>& task, Index index, int threads)
      : classes(task.classes),
        features(task.features),
        threads(threads),
        labels(task.labels[index]),
        support{{task.support[index], features}, task.shots},
        query{{task.query[index], features}, task.queries},
        prototypes(classes, features),
        task_(task),
        index_(index) {
    if (task.support_rows.data) copy_rows(task.support_rows[index], task.query_rows[index]);
  }

  // The support and then the queries, in memory that the solver may change.
  Matrix<T> own_rows() {
    if (!copy_.data) copy_rows(nullptr, nullptr);
    return copy_;
  }

  void place_prototypes() {
    if (const T* start = task_.start[index_]) {
      for (Index k = 0; k < classes; ++k)
        std::copy_n(start + k * features, features, prototypes[k]);
      return;
    }
    Buffer<T> counts(classes);
    counts.fill(0);
    prototypes.fill(0);
    for (Index n = 0; n < support.count; ++n) {
      add_scaled<T>(prototypes[labels[n]], 1, support.matrix[n], features);
      counts[labels[n]] += 1;
    }
    for (Index k = 0; k < classes; ++k) {
      set_scaled<T>(prototypes[k], 1 / counts[k], prototypes[k], features);
    }
  }

  Rows<T> centres() const { return {prototypes, classes}; }

  // `scores` has a row for each class, as every table here does.
  void finish(Matrix<const T> scores) const {
    T* const out = task_.scores[index_];
    for (Index m = 0; m < query.count; ++m) {
      for (Index k = 0; k < classes; ++k) out[m * classes + k] = scores[k][m];
    }
    if (T* const last = task_.prototypes[index_]) {
      for (Index k = 0; k < classes; ++k) std::copy_n(prototypes[k], features, last + k * features);
    }
  }

  const Index classes, features;
  const int threads;
  const std::int64_t* const labels;
  Rows<T> support, query;
  Grid<T> prototypes;

 private:
  void copy_rows(const std::int64_t* support_picks, const std::int64_t* query_picks) {
    copy_ = Grid<T>(support.count + query.count, features);
    const auto move = [&](Rows<T>& rows, const std::int64_t* picks, Matrix<T> to) {
      for (Index i = 0; i < rows.count; ++i) {
        std::copy_n(rows.matrix[picks ? picks[i] : i], features, to[i]);
      }
      rows.matrix = to;
    };
    move(support, support_picks, copy_);
    move(query, query_picks, copy_.from(support.count));
  }

  const SolverTask<T>& task_;
  const Index index_;
  Grid<T> copy_;
};

// `passes` is how often the solver multiplies the rows with the prototypes.
template <class T, class Solve>
void solve_each(const SolverTask<T>& task, Index passes, int threads, Solve solve) {
  const double work = double(passes) * (task.shots + task.queries) * task.classes * task.features;
  share_out(task.episodes, work, threads, [&](Index begin, Index end, int inner) {
    for (Index e = begin; e < end; ++e) {
      SolverEpisode<T> episode(task, e, inner);
      solve(episode);
    }
  });
}

}  // namespace railkern
