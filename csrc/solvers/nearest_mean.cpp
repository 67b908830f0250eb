#include "solvers/episode.h"

namespace railkern {

template <class T>
void nearest_mean(const SolverTask<T>& task, bool is_cosine, int threads) {
  solve_each(task, 1, threads, [=](SolverEpisode<T>& e) {
    e.place_prototypes();
    const Grid<T> scores(e.classes, e.query.count);
    const auto find = is_cosine ? find_cosines<T> : find_minus_distances<T>;
    find(e.centres(), e.query, e.features, scores, e.threads);
    e.finish(scores);
  });
}

template <class T>
void unit_rows(Signals<T> in, const T* centre, T* out, int threads) {
  const Index length = in.length;
  parallel_ranges(in.rows, threads_for(4.0 * in.rows * length, threads), [=](Index i, Index end) {
    for (; i < end; ++i) {
      const T* from = in.x + i * length;
      T* const to = out + i * length;
      if (centre) each_vector<T>(length, [=](auto v) { v.set(to, v(from) - v(centre)); });
      if (centre) from = to;
      set_scaled(to, inverse_norm(from, length), from, length);
    }
  });
}

template void nearest_mean(const SolverTask<float>&, bool, int);
template void nearest_mean(const SolverTask<double>&, bool, int);
template void unit_rows(Signals<float>, const float*, float*, int);
template void unit_rows(Signals<double>, const double*, double*, int);

}  // namespace railkern
