// The few-shot solvers. railkern/solvers has the reference of each.
#pragma once

#include "kernels.h"

namespace railkern {

template <class T>
struct SolverTask {
  Index episodes, shots, queries, classes, features;
  Batched<const T> support, query;
  Batched<const std::int64_t> labels;  // every class has a row
  // If these are present, support and queries are rows of a bank that all episodes share.
  Batched<const std::int64_t> support_rows, query_rows;
  Batched<const T> start;  // the first prototypes, which are otherwise the class means
  Batched<T> scores;
  Batched<T> prototypes;  // the last ones, if they are wanted
};

template <class T>
void nearest_mean(const SolverTask<T>& task, bool is_cosine, int threads);

template <class T>
void bd_cspn(const SolverTask<T>& task, int threads);

template <class T>
void laplacian_shot(const SolverTask<T>& task, Index steps, Index neighbours, double weight,
                    int threads);

// A negative power leaves the features as they are.
template <class T>
void pt_map(const SolverTask<T>& task, Index steps, double rate, double sharpness, double power,
            int threads);

// The three entropies are the weights of the loss's terms.
template <class T>
void fine_tune(const SolverTask<T>& task, Index steps, double rate, double temperature,
               double cross_entropy, double marginal_entropy, double conditional_entropy,
               bool is_cosine, int threads);

// Each row less any centre, at unit length.
template <class T>
void unit_rows(Signals<T> in, const T* centre, T* out, int threads);

}  // namespace railkern
