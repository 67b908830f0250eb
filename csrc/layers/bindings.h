// The layers' part of bindings.cpp, which alone includes this.
#pragma once

#include <span>

#include "layers/layers.h"
#include "tensors.h"

namespace railkern {

inline Convolution convolution_of(py::handle x, py::handle weight, Index stride, Index padding,
                                  bool in_bfloat16) {
  const Shape<2> signal(x);
  const Shape<3> filters(weight);
  const Convolution shape{signal.batch,    signal.item[0], signal.item[1], filters.item[0],
                          filters.item[2], stride,         padding,        in_bfloat16};
  if (stride < 1 || padding < 0 || shape.inputs < 1 || shape.outputs < 1 || !shape.is_supported() ||
      shape.length + 2 * padding < shape.taps) {
    throw py::value_error(py::str("got an input {}, a weight {}, stride {} and padding {}")
                              .format(x.attr("shape"), weight.attr("shape"), stride, padding));
  }
  return shape;
}

template <class T>
T* convolve(Tensors& tensors, py::handle out, py::handle x, py::handle weight, Convolution s) {
  T* const y = tensors.real<T>(out, s.batch * s.y_length() * s.outputs);
  launch(convolution<T>, s, tensors.real<const T>(x, s.batch * s.length * s.inputs),
         tensors.real<const T>(weight, s.outputs * s.inputs * s.taps), y);
  return y;
}

inline void bind_convolution(py::module_& module) {
  using py::handle;
  module.def("convolution", [](handle out, handle x, handle weight, Index stride, Index padding,
                               bool in_bfloat16) {
    with_scalar_type(x, [&]<class T>(T, Tensors& tensors) {
      convolve<T>(tensors, out, x, weight, convolution_of(x, weight, stride, padding, in_bfloat16));
    });
  });
  module.def("convolution_backward", [](py::sequence d_in, py::sequence d_out, handle x,
                                        handle weight, Index stride, Index padding,
                                        bool in_bfloat16) {
    with_scalar_type(x, [&]<class T>(T, Tensors& tensors) {
      const Convolution s = convolution_of(x, weight, stride, padding, in_bfloat16);
      const Index values = s.batch * s.length * s.inputs, weights = s.outputs * s.inputs * s.taps;
      launch(convolution_backward<T>, s, tensors.real<const T>(x, values),
             tensors.real<const T>(weight, weights),
             tensors.real<const T>(d_out[0], s.batch * s.y_length() * s.outputs),
             tensors.batched<T>(d_in[0], 1, values).data, tensors.real<T>(d_in[1], weights));
    });
  });
}

template <class T>
BatchNorm<T> batch_norm_of(Tensors& tensors, py::handle x, py::handle weight, py::handle bias,
                           py::handle residual, py::handle mean, py::handle variance, double eps,
                           bool relu, bool channels_last) {
  const Shape<2> shape(x);
  const Index rows = shape.batch * (channels_last ? shape.item[0] : 1);
  const Index channels = shape.item[channels_last], length = channels_last ? 1 : shape.item[1];
  const Index values = rows * channels * length;
  if (mean.is_none() && rows * length == 0)
    throw py::value_error("got no values to take statistics of");
  const auto given = [&](py::handle tensor) {
    return mean.is_none() ? nullptr : tensors.real<const T>(tensor, channels);
  };
  return {rows,
          channels,
          length,
          tensors.real<const T>(x, values),
          tensors.real<const T>(weight, channels),
          tensors.real<const T>(bias, channels),
          tensors.batched<const T>(residual, 1, values).data,
          given(mean),
          given(variance),
          eps,
          relu};
}

inline void bind_batch_norm(py::module_& module) {
  using py::handle;
  module.def("batch_norm",
             [](py::sequence out, handle x, handle weight, handle bias, handle residual,
                handle mean, handle variance, double eps, bool relu, bool channels_last) {
               with_scalar_type(x, [&]<class T>(T, Tensors& tensors) {
                 const auto in = batch_norm_of<T>(tensors, x, weight, bias, residual, mean,
                                                  variance, eps, relu, channels_last);
                 launch(batch_norm<T>, in, tensors.real<T>(out[0], in.values()),
                        tensors.real<T>(out[1], in.channels), tensors.real<T>(out[2], in.channels));
               });
             });
  module.def("batch_norm_backward", [](py::sequence d_in, py::sequence d_out, handle x,
                                       handle weight, handle bias, handle residual, handle mean,
                                       handle variance, double eps, bool relu, bool channels_last) {
    with_scalar_type(x, [&]<class T>(T, Tensors& tensors) {
      const auto in = batch_norm_of<T>(tensors, x, weight, bias, residual, mean, variance, eps,
                                       relu, channels_last);
      const Index values = in.values();
      launch(batch_norm_backward<T>, in, tensors.real<const T>(d_out[0], values),
             tensors.real<T>(d_in[0], values), tensors.real<T>(d_in[1], in.channels),
             tensors.real<T>(d_in[2], in.channels),
             residual.is_none() ? nullptr : tensors.real<T>(d_in[3], values));
      // Statistics are constants to this op.
      for (std::size_t i = residual.is_none() ? 3 : 4; i < d_in.size(); ++i)
        d_in[i].attr("zero_")();
    });
  });
}

inline void bind_inference_unit(py::module_& module) {
  using py::handle;
  module.def("inference_unit", [](handle out, handle x, handle weight, Index stride, Index padding,
                                  bool in_bfloat16, handle gain, handle bias, handle residual,
                                  handle mean, handle variance, double eps, bool relu) {
    with_scalar_type(x, [&]<class T>(T, Tensors& tensors) {
      const auto norm =
          batch_norm_of<T>(tensors, out, gain, bias, residual, mean, variance, eps, relu, true);
      T* const y = convolve<T>(tensors, out, x, weight,
                               convolution_of(x, weight, stride, padding, in_bfloat16));
      launch(batch_norm<T>, norm, y, nullptr, nullptr);
    });
  });
}

struct GroupCall {
  py::handle x, weight, order, table;
  Index outputs, taps, stride, padding, dilation;

  GroupConvolution shape(Tensors& tensors) const {
    const Shape<2> signal(x);
    const Index used = Shape<1>(order).item[0], groups = Shape<2>(table).item[0];
    const GroupConvolution s{
        signal.batch,
        signal.item[0],
        signal.item[1],
        outputs,
        Shape<1>(weight).item[0],
        taps,
        stride,
        padding,
        dilation,
        groups,
        reinterpret_cast<const Group*>(tensors.real<const std::int64_t>(table, 5 * groups)),
        tensors.real<const std::int64_t>(order, used)};
    bool fits = std::min({taps, stride, dilation}) >= 1 && padding >= 0 &&
                s.length + 2 * padding > dilation * (taps - 1);
    for (const auto channel : std::span(s.order, used))
      fits &= channel >= 0 && channel < s.channels;
    Index inputs = 0, filters = 0, weights = 0;
    for (const Group& g : std::span(s.groups, groups)) {
      fits &= g.inputs > 0 && g.inputs <= used && g.outputs > 0 && g.outputs <= outputs &&
              g.first_input == inputs && g.first_output == filters && g.first_weight == weights;
      if (!fits) break;
      inputs += g.inputs;
      filters += g.outputs;
      weights += g.inputs * g.outputs * taps;
    }
    if (fits && inputs == used && filters == outputs && weights == s.weights) return s;
    throw py::value_error(
        py::str("the groups or the kernel do not fit the input: got {}").format(x.attr("shape")));
  }
};

inline void bind_group_convolution(py::module_& module) {
  using py::handle;
  module.def("group_convolution", [](handle out, handle x, handle weight, handle bias, handle order,
                                     handle table, Index outputs, Index taps, Index stride,
                                     Index padding, Index dilation, Index) {
    with_scalar_type(x, [&]<class T>(T, Tensors& tensors) {
      const auto s =
          GroupCall{x, weight, order, table, outputs, taps, stride, padding, dilation}.shape(
              tensors);
      launch(group_convolution<T>, s, tensors.real<const T>(x, s.batch * s.channels * s.length),
             tensors.real<const T>(weight, s.weights),
             tensors.batched<const T>(bias, 1, outputs).data,
             tensors.real<T>(out, s.batch * outputs * s.y_length()));
    });
  });
  module.def("group_convolution_backward", [](py::sequence d_in, py::sequence d_out, handle x,
                                              handle weight, handle bias, handle order,
                                              handle table, Index outputs, Index taps, Index stride,
                                              Index padding, Index dilation, Index) {
    with_scalar_type(x, [&]<class T>(T, Tensors& tensors) {
      const auto s =
          GroupCall{x, weight, order, table, outputs, taps, stride, padding, dilation}.shape(
              tensors);
      const Index values = s.batch * s.channels * s.length;
      launch(group_convolution_backward<T>, s, tensors.real<const T>(x, values),
             tensors.real<const T>(weight, s.weights),
             tensors.real<const T>(d_out[0], s.batch * outputs * s.y_length()),
             tensors.batched<T>(d_in[0], 1, values).data, tensors.real<T>(d_in[1], s.weights),
             bias.is_none() ? nullptr : tensors.real<T>(d_in[2], outputs));
    });
  });
}

}  // namespace railkern
