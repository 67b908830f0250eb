// The part of bindings.cpp, which alone includes this, for synchrony in bands.
#pragma once

#include "tensors.h"

namespace railkern {

// x is (..., channels, length) with gains (bands, bins), or (..., channels, 2 length) without.
inline void call_band_synchrony(py::handle x, py::handle gains, Coupling measure, py::handle out,
                                py::handle d_out, py::handle d_x) {
  with_scalar_type(x, [&]<class T>(T, Tensors& tensors) {
    Banded<T> in{signals<T>(tensors, x), Shape<2>(x).item[0], 1, nullptr};
    const Index values = in.rows * in.length;
    if (gains.is_none()) {
      if (in.length % 2) throw py::value_error("expected real and imaginary parts in turn");
      in.length /= 2;
    } else {
      in.bands = Shape<2>(gains).item[0];
      in.gains = tensors.real<const T>(gains, in.bands * (in.length / 2 + 1));
      if (in.bands == 0) throw py::value_error("expected a band or more");
    }
    if (in.rows == 0) return;
    const Index entries = in.rows * in.bands * in.channels;
    launch(band_synchrony<T>, in, measure, out ? tensors.real<T>(out, entries) : nullptr,
           out ? nullptr : tensors.real<const T>(d_out, entries),
           out ? nullptr : tensors.real<T>(d_x, values));
  });
}

inline void bind_band_synchrony(py::module_& module) {
  using py::handle;
  module.def("band_synchrony",
             [](handle out, handle x, handle gains, std::string name, double weight, bool unit) {
               call_band_synchrony(x, gains, {name, weight, unit}, out, {}, {});
             });
  module.def("band_synchrony_backward",
             [](py::sequence d_in, py::sequence d_out, handle x, handle gains, std::string name,
                double weight, bool unit) {
               call_band_synchrony(x, gains, {name, weight, unit}, {}, d_out[0], d_in[0]);
               if (!gains.is_none()) d_in[1].attr("zero_")();
             });
}

}  // namespace railkern
