// The kernels behind the backbone's layers. The conventions are those of kernels.h, and a
// convolution's d_x may be absent.
#pragma once

#include "core/index.h"

namespace railkern {

// x is (batch, length, inputs), the weight (outputs, inputs, taps), and y (batch, y_length,
// outputs).
struct Convolution {
  Index batch, length, inputs, outputs, taps, stride, padding;
  bool in_bfloat16;  // products may round their operands, where the processor gains by it

  Index y_length() const { return (length + 2 * padding - taps) / stride + 1; }
  bool is_supported() const {
    return taps == 2 ? stride == 1 : (taps == 1 || taps == 3) && stride <= 2;
  }
};

template <class T>
void convolution(Convolution shape, const T* x, const T* weight, T* y, int threads);
template <class T>
void convolution_backward(Convolution shape, const T* x, const T* weight, const T* d_y, T* d_x,
                          T* d_weight, int threads);

// y = relu(weight * (x - mean) / sqrt(variance + eps) + bias + residual), on (rows, channels,
// length), where a length of 1 puts the channels last. Without given statistics, it takes those of
// x.
template <class T>
struct BatchNorm {
  Index rows, channels, length;
  const T *x, *weight, *bias, *residual, *mean, *variance;
  double eps;
  bool relu;

  Index values() const { return rows * channels * length; }
};

// y may be x, and the statistics are written only where there is room for them.
template <class T>
void batch_norm(BatchNorm<T> in, T* y, T* mean, T* variance, int threads);
template <class T>
void batch_norm_backward(BatchNorm<T> in, const T* d_y, T* d_x, T* d_weight, T* d_bias,
                         T* d_residual, int threads);

// One row of the table in railkern/ops/group_convolution.
struct Group {
  std::int64_t first_input, inputs, first_output, outputs, first_weight;
};

// x is (batch, channels, length) and y (batch, outputs, y_length).
struct GroupConvolution {
  Index batch, channels, length, outputs, weights, taps, stride, padding, dilation, group_count;
  const Group* groups;
  const std::int64_t* order;  // the channels of each group in turn

  Index y_length() const { return (length + 2 * padding - dilation * (taps - 1) - 1) / stride + 1; }
};

template <class T>
void group_convolution(GroupConvolution shape, const T* x, const T* weight, const T* bias, T* y,
                       int threads);
template <class T>
void group_convolution_backward(GroupConvolution shape, const T* x, const T* weight, const T* d_y,
                                T* d_x, T* d_weight, T* d_bias, int threads);

}  // namespace railkern
