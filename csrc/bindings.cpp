// The kernels, as railkern.ops.fused.Kernels calls them. Everything that memory safety rests on
// is checked here, since torch.ops.railkern can be called without the public functions.
#include <algorithm>
#include <functional>
#include <span>

#include "band_synchrony/bindings.h"
#include "layers/bindings.h"
#include "solvers/bindings.h"
#include "spectra/bindings.h"
#include "tensors.h"

namespace railkern {
namespace {

using py::handle;

Perturbation perturbation(Tensors& tensors, handle seed, double threshold, double strength,
                          double noise) {
  return {std::uint64_t(*tensors.real<const std::int64_t>(seed, 1)), threshold, strength, noise};
}

void bind_sensor_perturb(py::module_& module) {
  module.def("sensor_perturb", [](handle out, handle x, handle seed, double threshold,
                                  double strength, double noise) {
    with_scalar_type(x, [&]<class T>(T, Tensors& tensors) {
      const Signals<T> in = signals<T>(tensors, x);
      if (in.rows == 0) return;
      launch(sensor_perturb<T>, in, perturbation(tensors, seed, threshold, strength, noise),
             tensors.real<T>(out, in.rows * in.length));
    });
  });
  module.def("sensor_perturb_backward",
             [](py::sequence d_in, py::sequence d_out, handle x, handle seed, double threshold,
                double strength, double noise) {
               with_scalar_type(x, [&]<class T>(T, Tensors& tensors) {
                 const Signals<T> in = signals<T>(tensors, x);
                 const Index count = in.rows * in.length;
                 if (count == 0) return;
                 launch(sensor_perturb_backward<T>, in,
                        perturbation(tensors, seed, threshold, strength, noise),
                        tensors.real<const T>(d_out[0], count), tensors.real<T>(d_in[0], count));
               });
             });
}

void bind_analytic_signal(py::module_& module) {
  module.def("analytic_signal", [](handle out, handle x) {
    with_scalar_type(x, [&]<class T>(T, Tensors& tensors) {
      const Signals<T> in = signals<T>(tensors, x);
      if (in.rows) launch(analytic_signal<T>, in, tensors.complex<T>(out, in.rows * in.length));
    });
  });
  module.def("analytic_signal_backward", [](py::sequence d_in, py::sequence d_out, handle x) {
    with_scalar_type(x, [&]<class T>(T, Tensors& tensors) {
      const Signals<T> in = signals<T>(tensors, x);
      const Index count = in.rows * in.length;
      if (count == 0) return;
      launch(analytic_signal_backward<T>, in, tensors.complex<const T>(d_out[0], count),
             tensors.real<T>(d_in[0], count));
    });
  });
}

void bind_synchrony(py::module_& module) {
  module.def("synchrony", [](handle out, handle x, double weight, bool locking) {
    with_scalar_type(x, [&]<class T>(T, Tensors& tensors) {
      const Signals<T> in = signals<T>(tensors, x);
      const Measure measure{Shape<2>(x).item[0], weight, locking};
      if (in.rows)
        launch(synchrony<T>, in, measure, tensors.real<T>(out, in.rows * measure.channels));
    });
  });
  module.def("synchrony_backward",
             [](py::sequence d_in, py::sequence d_out, handle x, double weight, bool locking) {
               with_scalar_type(x, [&]<class T>(T, Tensors& tensors) {
                 const Signals<T> in = signals<T>(tensors, x);
                 const Measure measure{Shape<2>(x).item[0], weight, locking};
                 if (in.rows == 0) return;
                 launch(synchrony_backward<T>, in, measure,
                        tensors.real<const T>(d_out[0], in.rows * measure.channels),
                        tensors.real<T>(d_in[0], in.rows * in.length));
               });
             });
}

// Hands out the next gradient for each input that is present.
class Gradients {
 public:
  explicit Gradients(py::sequence list) : list_(std::move(list)) {}
  py::object operator()(handle input) {
    return input.is_none() ? py::none() : py::object(list_[next_++]);
  }

 private:
  const py::sequence list_;
  std::size_t next_ = 0;
};

struct DistanceCall {
  handle a, b, a_scale, b_scale, pair_scale;

  DistanceShape shape() const {
    const Shape<2> left(a), right(b);
    return {left.batch, left.item[0], right.item[0], left.item[1]};
  }

  // `pick` maps each input to itself or to its gradient.
  template <class T>
  DistanceInputs<T> inputs(Tensors& tensors, DistanceShape s, auto pick) const {
    const auto get = [&](handle x, Index size) {
      return tensors.batched<T>(pick(x), s.batch, size);
    };
    return {get(a, s.rows * s.features), get(b, s.columns * s.features), get(a_scale, s.rows),
            get(b_scale, s.columns), get(pair_scale, s.rows * s.columns)};
  }
};

void bind_scaled_distance(py::module_& module) {
  module.def("scaled_distance", [](handle out, handle a, handle b, handle a_scale, handle b_scale,
                                   handle pair_scale) {
    with_scalar_type(a, [&]<class T>(T, Tensors& tensors) {
      const DistanceCall call{a, b, a_scale, b_scale, pair_scale};
      const DistanceShape shape = call.shape();
      launch(scaled_distance<T>, shape, call.inputs<const T>(tensors, shape, std::identity{}),
             tensors.real<T>(out, shape.batch * shape.rows * shape.columns));
    });
  });
  module.def("scaled_distance_backward",
             [](py::sequence d_in, py::sequence d_out, handle a, handle b, handle a_scale,
                handle b_scale, handle pair_scale) {
               with_scalar_type(a, [&]<class T>(T, Tensors& tensors) {
                 const DistanceCall call{a, b, a_scale, b_scale, pair_scale};
                 const DistanceShape shape = call.shape();
                 launch(scaled_distance_backward<T>, shape,
                        call.inputs<const T>(tensors, shape, std::identity{}),
                        tensors.real<const T>(d_out[0], shape.batch * shape.rows * shape.columns),
                        call.inputs<T>(tensors, shape, Gradients(d_in)));
               });
             });
}

struct ClusteringCall {
  py::sequence support, query;
  handle labels, query_weight;
  py::sequence scale;
  Index classes, steps;
  int metric;
  double fixed_scale;
  // If these are present, support and query are both the bank that they index.
  handle support_rows = py::none(), query_rows = py::none();

  bool has_bank() const { return !query_rows.is_none(); }

  Clustering task(Tensors& tensors) const {
    const bool learned = metric >= int(Metric::kInstance);
    if (query.empty() || support.size() != query.size() || classes < 0 || steps < 0 || metric < 0 ||
        metric > int(Metric::kPair) || scale.size() != (learned ? kBeta + 1 : 0)) {
      throw py::value_error(
          py::str("got {} and {} paths, {} classes, {} steps, metric {} and {} scale weights")
              .format(support.size(), query.size(), classes, steps, metric, scale.size()));
    }
    const Index episodes = has_bank() ? Shape<1>(query_rows).batch : Shape<2>(query[0]).batch;
    const Index queries = has_bank() ? Shape<1>(query_rows).item[0] : Shape<2>(query[0]).item[0];
    const Shape<1> rows(labels);
    const Index hidden = learned ? Shape<1>(scale[kHiddenBias]).item[0] : 0, shots = rows.item[0];
    if (learned && hidden == 0) throw py::value_error("got a scale with no hidden units");
    Clustering task{episodes, shots, queries,        classes,     steps,
                    hidden,   {},    Metric(metric), fixed_scale, {}};
    for (handle path : query) task.features.push_back(Shape<1>(path).item[0]);
    if (std::ranges::min(task.features) == 0) throw py::value_error("got rows with no features");
    if (learned && std::ranges::min(task.features) != std::ranges::max(task.features)) {
      throw py::value_error("got paths of different widths under one learned scale");
    }
    task.labels = rows.batch == 1
                      ? tensors.shared<const std::int64_t>(labels, shots)
                      : tensors.batched<const std::int64_t>(labels, task.episodes, shots);
    for (const auto label : std::span(task.labels.data, rows.batch * shots)) {
      if (label >= -1 && label < classes) continue;
      throw py::value_error(
          py::str("labels must be from -1 to {}, got {}").format(classes - 1, label));
    }
    if (has_bank()) {
      task.support_rows = bank_rows(tensors, support_rows, task.episodes, shots, bank_size());
      task.query_rows = bank_rows(tensors, query_rows, task.episodes, task.queries, bank_size());
    }
    return task;
  }

  Index bank_size() const { return Shape<2>(query[0]).item[0]; }

  template <class T>
  ClusteringInputs<T> inputs(Tensors& tensors, const Clustering& task, auto pick) const {
    const auto paths = [&](const py::sequence& list, Index rows) {
      std::vector<Batched<T>> found;
      for (std::size_t p = 0; p < task.features.size(); ++p) {
        const Index width = task.features[p];
        found.push_back(has_bank()
                            ? tensors.shared<T>(list[p], bank_size() * width)
                            : tensors.batched<T>(pick(list[p]), task.episodes, rows * width));
      }
      return found;
    };
    ClusteringInputs<T> in{paths(support, task.shots),
                           paths(query, task.queries),
                           {},
                           tensors.batched<T>(pick(query_weight), task.episodes, task.queries)};
    const Index width = task.features[0] * (task.metric == Metric::kPair ? 2 : 1);
    const Index sizes[] = {task.hidden * width, task.hidden, task.hidden, 1, 1, 1};
    for (std::size_t i = 0; i < scale.size(); ++i) {
      in.scale.push_back(tensors.shared<T>(pick(scale[i]), sizes[i]));
    }
    return in;
  }

  template <class T>
  static ClusteringOutputs<T> outputs(Tensors& tensors, const Clustering& task, py::sequence list) {
    const auto get = [&](std::size_t index, Index per_class) {
      return tensors.batched<T>(list[index], task.episodes, task.classes * per_class);
    };
    const std::size_t paths = task.features.size();
    ClusteringOutputs<T> out{get(0, task.queries), {}, {}};
    for (std::size_t p = 0; p < paths; ++p) {
      out.prototypes.push_back(get(1 + p, task.features[p]));
      if (paths > 1) out.path_log_probs.push_back(get(1 + paths + p, task.queries));
    }
    return out;
  }
};

template <class T>
void check_weights(Batched<const T> weights, Index episodes) {
  for (const T weight : std::span(weights.data, episodes * weights.size)) {
    if (weight >= 0 || weight != weight) continue;
    throw py::value_error(py::str("query_weight must not be negative, got {:g}").format(weight));
  }
}

void cluster(py::sequence out, const ClusteringCall& call) {
  with_scalar_type(call.query[0], [&]<class T>(T, Tensors& tensors) {
    const Clustering task = call.task(tensors);
    const auto in = call.inputs<const T>(tensors, task, std::identity{});
    check_weights(in.query_weight, task.episodes);
    launch(soft_kmeans<T>, task, in, call.outputs<T>(tensors, task, out));
  });
}

void bind_soft_kmeans(py::module_& module) {
  module.def("soft_kmeans", [](py::sequence out, py::sequence support, py::sequence query,
                               handle labels, handle weight, py::sequence scale, Index classes,
                               Index steps, int metric, double fixed_scale) {
    cluster(out, {support, query, labels, weight, scale, classes, steps, metric, fixed_scale});
  });
  module.def("banked_kmeans", [](py::sequence out, py::sequence bank, handle support, handle query,
                                 handle labels, handle weight, py::sequence scale, Index classes,
                                 Index steps, int metric, double fixed_scale) {
    if (support.is_none() || query.is_none()) throw py::value_error("expected indices, got None");
    cluster(out, {bank, bank, labels, weight, scale, classes, steps, metric, fixed_scale, support,
                  query});
  });
  module.def("soft_kmeans_backward", [](py::sequence d_in, py::sequence d_out, py::sequence support,
                                        py::sequence query, handle labels, handle weight,
                                        py::sequence scale, Index classes, Index steps, int metric,
                                        double fixed_scale) {
    const ClusteringCall call{support, query, labels, weight,     scale,
                              classes, steps, metric, fixed_scale};
    with_scalar_type(query[0], [&]<class T>(T, Tensors& tensors) {
      const Clustering task = call.task(tensors);
      launch(soft_kmeans_backward<T>, task, call.inputs<const T>(tensors, task, std::identity{}),
             call.outputs<const T>(tensors, task, d_out),
             call.inputs<T>(tensors, task, Gradients(d_in)));
    });
  });
}

}  // namespace
}  // namespace railkern

PYBIND11_MODULE(RAILKERN_MODULE, module) {
  using namespace railkern;
  torch = new Torch;
#ifdef _OPENMP
  module.attr("has_threads") = true;
#else
  module.attr("has_threads") = false;
#endif
  bind_sensor_perturb(module);
  bind_analytic_signal(module);
  bind_synchrony(module);
  bind_band_synchrony(module);
  bind_log_spectrum(module);
  bind_envelope_spectrum(module);
  bind_filter_bank(module);
  bind_lagged_dots(module);
  bind_window_statistics(module);
  bind_scaled_distance(module);
  bind_soft_kmeans(module);
  bind_solvers(module);
  bind_convolution(module);
  bind_batch_norm(module);
  bind_inference_unit(module);
  bind_group_convolution(module);
}
