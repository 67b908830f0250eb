// The solvers' part of bindings.cpp, which alone includes this.
#pragma once

#include "solvers/solvers.h"
#include "tensors.h"

namespace railkern {

// Fields in the order of railkern.solvers.solving.Task, and then the two outputs.
struct SolverCall {
  py::handle support, labels, query;
  Index classes;
  py::handle picks, start, scores, prototypes;

  SolverCall(const py::tuple& task, py::handle scores, py::handle prototypes)
      : support(task[0]),
        labels(task[1]),
        query(task[2]),
        classes(task[3].cast<Index>()),
        picks(task[4]),
        start(task[5]),
        scores(scores),
        prototypes(prototypes) {}

  template <class T>
  SolverTask<T> task(Tensors& tensors) const {
    const Shape<2> out(scores), rows(query);
    const Shape<1> known(labels);
    const Index episodes = out.batch, shots = known.item[0], queries = out.item[0];
    const Index features = rows.item[1];
    if (classes < 1 || classes > shots || queries < 1 || features < 1) {
      throw py::value_error(py::str("got {} classes, {} support rows, {} queries and {} features")
                                .format(classes, shots, queries, features));
    }
    SolverTask<T> task{episodes, shots, queries, classes, features, {}, {}, {}, {}, {}, {}, {}, {}};
    if (picks.is_none()) {
      task.support = tensors.batched<const T>(support, episodes, shots * features);
      task.query = tensors.batched<const T>(query, episodes, queries * features);
    } else {
      const Index size = rows.item[0];
      task.support = task.query = tensors.shared<const T>(query, size * features);
      task.support_rows = bank_rows(tensors, picks[py::int_(0)], episodes, shots, size);
      task.query_rows = bank_rows(tensors, picks[py::int_(1)], episodes, queries, size);
    }
    task.labels = known.batch == 1 ? tensors.shared<const std::int64_t>(labels, shots)
                                   : tensors.batched<const std::int64_t>(labels, episodes, shots);
    for (Index e = 0; e < known.batch; ++e) check_labels({task.labels[e], std::size_t(shots)});
    task.start = tensors.batched<const T>(start, episodes, classes * features);
    task.scores = tensors.batched<T>(scores, episodes, queries * classes);
    task.prototypes = tensors.batched<T>(prototypes, episodes, classes * features);
    return task;
  }

  void check_labels(std::span<const std::int64_t> of_episode) const {
    std::vector<bool> is_present(classes);
    const auto is_class = [&](Index label) {
      return label >= 0 && label < classes && (is_present[label] = true);
    };
    if (std::ranges::all_of(of_episode, is_class) && std::ranges::count(is_present, false) == 0)
      return;
    throw py::value_error(
        py::str("labels must hold every class from 0 to {}, and no other").format(classes - 1));
  }
};

// `kernel` maps a scalar of the features' type to the kernel for that type.
template <class... Settings, class Kernel>
void bind_solver(py::module_& module, const char* name, Kernel kernel) {
  module.def(name, [=](py::handle scores, py::handle prototypes, py::tuple task, Settings... rest) {
    const SolverCall call(task, scores, prototypes);
    with_scalar_type(scores, [&]<class T>(T zero, Tensors& tensors) {
      launch(kernel(zero), call.task<T>(tensors), rest...);
    });
  });
}

inline void bind_solvers(py::module_& module) {
  bind_solver<bool>(module, "nearest_mean", []<class T>(T) { return nearest_mean<T>; });
  bind_solver<>(module, "bd_cspn", []<class T>(T) { return bd_cspn<T>; });
  bind_solver<Index, Index, double>(module, "laplacian_shot",
                                    []<class T>(T) { return laplacian_shot<T>; });
  bind_solver<Index, double, double, double>(module, "pt_map",
                                             []<class T>(T) { return pt_map<T>; });
  bind_solver<Index, double, double, double, double, double, bool>(
      module, "fine_tune", []<class T>(T) { return fine_tune<T>; });
  module.def("unit_rows", [](py::handle out, py::handle x, py::handle centre) {
    with_scalar_type(x, [&]<class T>(T, Tensors& tensors) {
      const Signals<T> in = signals<T>(tensors, x);
      launch(unit_rows<T>, in, tensors.batched<const T>(centre, 1, in.length).data,
             tensors.real<T>(out, in.rows * in.length));
    });
  });
}

}  // namespace railkern
