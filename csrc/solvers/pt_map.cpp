#include "solvers/episode.h"
#include "solvers/sinkhorn.h"

namespace railkern {
namespace {

template <class T>
void raise_to(T power, T* row, Index length) {
  each_vector<T>(length, [=](auto v) {
    const Vec<T> base = max(Vec<T>{}, v(row)) + T(1e-6);
    // Adding 0 times the base keeps a NaN, which log would lose.
    v.set(row, power == T(0.5) ? sqrt(base) : exp(power * log(base)) + 0 * base);
  });
}

}  // namespace

template <class T>
void pt_map(const SolverTask<T>& task, Index steps, double rate, double sharpness, double power,
            int threads) {
  solve_each(task, 2 * steps + 1, threads, [=](SolverEpisode<T>& e) {
    const Index shots = e.support.count, queries = e.query.count, features = e.features;
    const Matrix<T> rows = e.own_rows();
    for (Index i = 0; power >= 0 && i < shots + queries; ++i) raise_to(T(power), rows[i], features);
    e.place_prototypes();

    Grid<T> logs(e.classes, queries), shares(e.classes, shots + queries), sums(e.classes, features);
    shares.fill(0);
    for (Index n = 0; n < shots; ++n) shares[e.labels[n]][n] = 1;
    const Matrix<T> plan = shares.from(0, shots);
    Sinkhorn<T> sinkhorn(e.classes, queries);
    for (Index step = 0;; ++step) {
      find_squared_distances<T>(e.centres(), e.query, features, logs, e.threads);
      for (Index k = 0; k < e.classes; ++k) set_scaled<T>(logs[k], T(-sharpness), logs[k], queries);
      sinkhorn.balance(logs, plan);
      if (step == steps) return e.finish(plan);

      combine_rows<T>(as_is<T>(shares, e.classes), {rows, shots + queries}, features, sums,
                      e.threads);
      for (Index k = 0; k < e.classes; ++k) {
        const T shrink = 1 / sum_of<T>(shares[k], shots + queries);
        each_vector<T>(features, [&](auto v) {
          v.add(e.prototypes[k], T(rate) * (shrink * v(sums[k]) - v(e.prototypes[k])));
        });
      }
    }
  });
}

template void pt_map(const SolverTask<float>&, Index, double, double, double, int);
template void pt_map(const SolverTask<double>&, Index, double, double, double, int);

}  // namespace railkern
