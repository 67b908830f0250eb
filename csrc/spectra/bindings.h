// The spectra's part of bindings.cpp, which alone includes this.
#pragma once

#include <span>

#include "tensors.h"

namespace railkern {

inline Tapering tapering(Index tapers, double floor) {
  if (tapers >= 1 && tapers <= 1024) return {tapers, floor};
  throw py::value_error(py::str("tapers must be from 1 to 1024, got {}").format(tapers));
}

inline void bind_log_spectrum(py::module_& module) {
  using py::handle;
  module.def("log_spectrum", [](handle out, handle x, Index tapers, double floor) {
    with_scalar_type(x, [&]<class T>(T, Tensors& tensors) {
      const Signals<T> in = signals<T>(tensors, x);
      if (in.rows == 0) return;
      launch(log_spectrum<T>, in, tapering(tapers, floor),
             tensors.real<T>(out, in.rows * (in.length / 2 + 1)));
    });
  });
  module.def("log_spectrum_backward",
             [](py::sequence d_in, py::sequence d_out, handle x, Index tapers, double floor) {
               with_scalar_type(x, [&]<class T>(T, Tensors& tensors) {
                 const Signals<T> in = signals<T>(tensors, x);
                 if (in.rows == 0) return;
                 launch(log_spectrum_backward<T>, in, tapering(tapers, floor),
                        tensors.real<const T>(d_out[0], in.rows * (in.length / 2 + 1)),
                        tensors.real<T>(d_in[0], in.rows * in.length));
               });
             });
}

inline void bind_envelope_spectrum(py::module_& module) {
  module.def("envelope_spectrum", [](py::handle out, py::handle x) {
    with_scalar_type(x, [&]<class T>(T, Tensors& tensors) {
      const Signals<T> in = signals<T>(tensors, x);
      const Shape<2> shape(x);
      if (shape.item[0] == 0 || in.length < 16) {
        throw py::value_error(py::str("got windows too small: {}").format(x.attr("shape")));
      }
      if (in.rows == 0) return;
      launch(envelope_spectrum<T>, in, shape.item[0],
             tensors.real<T>(out, shape.batch * (in.length / 16)));
    });
  });
}

inline void bind_filter_bank(py::module_& module) {
  module.def("filter_bank", [](py::handle out, py::handle x, py::handle weight) {
    with_scalar_type(x, [&]<class T>(T, Tensors& tensors) {
      const Shape<2> signal(x);
      const Shape<3> filters(weight);
      const FilterBank s{signal.batch, signal.item[0], signal.item[1], filters.item[0],
                         filters.item[2]};
      if (std::min({s.inputs, s.outputs, s.taps, s.y_length()}) < 1) {
        throw py::value_error(py::str("got an input {} and a weight {}")
                                  .format(x.attr("shape"), weight.attr("shape")));
      }
      launch(filter_bank<T>, s, tensors.real<const T>(x, s.batch * s.inputs * s.length),
             tensors.real<const T>(weight, s.outputs * s.inputs * s.taps),
             tensors.real<T>(out, s.batch * s.outputs * s.y_length()));
    });
  });
}

inline void bind_lagged_dots(py::module_& module) {
  module.def("lagged_dots", [](py::handle out, py::handle x, Index lags) {
    with_scalar_type(x, [&]<class T>(T, Tensors& tensors) {
      const Signals<T> in = signals<T>(tensors, x);
      const Index channels = Shape<2>(x).item[0];
      if (lags < 0 || lags >= in.length) {
        throw py::value_error(py::str("got an input {} and {} lags").format(x.attr("shape"), lags));
      }
      launch(lagged_dots<T>, in, channels, lags,
             tensors.real<T>(out, (lags + 1) * channels * channels));
    });
  });
}

inline void bind_window_statistics(py::module_& module) {
  using py::handle;
  module.def("window_statistics", [](py::sequence out, handle x, handle scale, handle starts,
                                     handle slots, Index sums, Index window, Index bands) {
    Tensors tensors;
    const Shape<1> shape(x);
    const Index channels = shape.batch, length = shape.item[0], windows = Shape<1>(starts).item[0];
    const WindowSums in{{tensors.real<const float>(x, channels * length), channels, length},
                        tensors.real<const float>(scale, channels),
                        windows,
                        window,
                        bands,
                        sums,
                        tensors.real<const std::int64_t>(starts, windows),
                        tensors.real<const std::int64_t>(slots, windows)};
    bool fits = std::min({channels, windows, sums, bands}) > 0 && window <= Index{1} << 30 &&
                bands % WindowSums::kKnockBands == 0 && bands <= window / 2;
    for (Index n = 0; fits && n < windows; ++n) {
      fits = in.starts[n] >= 0 && in.starts[n] <= length - window && in.slots[n] >= 0 &&
             in.slots[n] < sums;
    }
    if (!fits) {
      throw py::value_error(py::str("windows of {} in {} bands do not fit the signal {} or {} sums")
                                .format(window, bands, x.attr("shape"), sums));
    }
    launch(window_statistics, in, tensors.real<float>(out[0], sums * channels * in.bins()),
           tensors.real<float>(out[1], sums * channels * WindowSums::kKnockBands),
           tensors.real<float>(out[2], sums * in.pairs() * bands * 2));
  });
}

}  // namespace railkern
