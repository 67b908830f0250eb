// BD-CSPN's prototypes, which LaplacianShot starts from too.
#pragma once

#include "solvers/episode.h"

namespace railkern {

// Each becomes a weighted mean of its support, and of the shifted queries that are nearest to it.
template <class T>
void rectify_prototypes(SolverEpisode<T>& e) {
  const Index shots = e.support.count, queries = e.query.count, features = e.features;
  const Buffer<T> shift = mean_row(e.support, features);
  add_scaled<T>(shift, -1, mean_row(e.query, features), features);
  const Grid<T> shifted(queries, features), cosines(e.classes, shots + queries);
  for (Index m = 0; m < queries; ++m) {
    each_vector<T>(features,
                   [&](auto v) { v.set(shifted[m], v(e.query.matrix[m]) + v(shift.data())); });
  }
  find_cosines<T>(e.centres(), e.support, features, cosines, e.threads);
  find_cosines<T>(e.centres(), {shifted, queries}, features, cosines.from(0, shots), e.threads);

  Buffer<T> masses(e.classes);
  masses.fill(0);
  e.prototypes.fill(0);
  for (Index i = 0; i < shots + queries; ++i) {
    Index own = i < shots ? e.labels[i] : 0;
    for (Index k = 1; i >= shots && k < e.classes; ++k) {
      if (cosines[k][i] > cosines[own][i]) own = k;
    }
    const T weight = std::exp(cosines[own][i]);
    add_scaled<T>(e.prototypes[own], weight, i < shots ? e.support.matrix[i] : shifted[i - shots],
                  features);
    masses[own] += weight;
  }
  for (Index k = 0; k < e.classes; ++k) {
    set_scaled<T>(e.prototypes[k], 1 / masses[k], e.prototypes[k], features);
  }
}

}  // namespace railkern
