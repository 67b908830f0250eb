#include "solvers/rectify.h"

namespace railkern {

template <class T>
void bd_cspn(const SolverTask<T>& task, int threads) {
  solve_each(task, 3, threads, [](SolverEpisode<T>& e) {
    e.place_prototypes();
    rectify_prototypes(e);
    const Grid<T> scores(e.classes, e.query.count);
    find_cosines<T>(e.centres(), e.query, e.features, scores, e.threads);
    e.finish(scores);
  });
}

template void bd_cspn(const SolverTask<float>&, int);
template void bd_cspn(const SolverTask<double>&, int);

}  // namespace railkern
