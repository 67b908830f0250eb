// One group of one sample at a time: its channels are laid out once for each tap, in cache, and
// the convolution is then a small matrix product along time.
#include <span>
#include <vector>

#include "core/matmul.h"
#include "layers/layers.h"

namespace railkern {
namespace {

template <class T>
class Unfolded {
 public:
  explicit Unfolded(const GroupConvolution& shape)
      : shape_(shape), length_(shape.y_length()), rows(most_inputs(shape) * shape.taps, length_) {
    rows.fill(0);  // the padding, which gather() never touches
    for (Index tap = 0; tap < shape.taps; ++tap) {
      const Index shift = tap * shape.dilation - shape.padding;
      const Index begin = std::min(ceil_div(std::max<Index>(-shift, 0), shape.stride), length_);
      const Index end = std::clamp(ceil_div(shape.length - shift, shape.stride), begin, length_);
      reach_.push_back({begin, end - begin, begin < end ? begin * shape.stride + shift : 0});
    }
  }

  void gather(const Group& group, const T* sample) {
    each_row(group, sample, [stride = shape_.stride](const T* x, T* row, Index count) {
      if (stride == 1) return each_vector<T>(count, [=](auto v) { v.set(row, v(x)); });
      for (Index t = 0; t < count; ++t) row[t] = x[t * stride];
    });
  }

  void scatter_add(const Group& group, T* sample) {
    each_row(group, sample, [stride = shape_.stride](T* x, const T* row, Index count) {
      if (stride == 1) return add_scaled<T>(x, 1, row, count);
      for (Index t = 0; t < count; ++t) x[t * stride] += row[t];
    });
  }

 private:
  static Index most_inputs(const GroupConvolution& shape) {
    Index most = 0;
    for (Index g = 0; g < shape.group_count; ++g)
      most = std::max<Index>(most, shape.groups[g].inputs);
    return most;
  }

  // Taps go outermost, so that an update never has to wait for the overlapping one before it.
  void each_row(const Group& group, auto* sample, auto body) {
    for (Index tap = 0; tap < shape_.taps; ++tap) {
      const auto [begin, count, source] = reach_[tap];
      for (Index c = 0; c < group.inputs; ++c) {
        body(sample + shape_.order[group.first_input + c] * shape_.length + source,
             rows[c * shape_.taps + tap] + begin, count);
      }
    }
  }

  const GroupConvolution shape_;
  const Index length_;
  std::vector<std::array<Index, 3>> reach_;  // for each tap: first output, outputs, first input

 public:
  Grid<T> rows;
};

int threads_of(const GroupConvolution& shape, int threads) {
  return threads_for(2.0 * shape.batch * shape.weights * shape.y_length(), threads);
}

}  // namespace

template <class T>
void group_convolution(GroupConvolution shape, const T* x, const T* weight, const T* bias, T* y,
                       int threads) {
  const Index length = shape.y_length();
  parallel_ranges(shape.batch, threads_of(shape, threads), [&](Index begin, Index end) {
    Unfolded<T> unfolded(shape);
    for (Index b = begin; b < end; ++b) {
      const Matrix<T> out{y + b * shape.outputs * length, length};
      for (const Group& group : std::span(shape.groups, shape.group_count)) {
        const Index depth = group.inputs * shape.taps;
        unfolded.gather(group, x + b * shape.channels * shape.length);
        combine_rows<T>({weight + group.first_weight, group.outputs, depth, 1},
                        {unfolded.rows, depth}, length, out.from(group.first_output), 1);
        for (Index o = group.first_output; bias && o < group.first_output + group.outputs; ++o) {
          each_vector<T>(length, [&](auto v) { v.add(out[o], splat(bias[o])); });
        }
      }
    }
  });
}

template <class T>
void group_convolution_backward(GroupConvolution shape, const T* x, const T* weight, const T* d_y,
                                T* d_x, T* d_weight, T* d_bias, int threads) {
  // Sums over the batch are made in fixed chunks, so that they ignore the thread count.
  const Index length = shape.y_length(), chunks = std::min<Index>(shape.batch, 16),
              size = shape.channels * shape.length;
  Grid<T> sums(chunks, shape.weights + shape.outputs);
  sums.fill(0);
  parallel_ranges(chunks, threads_of(shape, threads), [&](Index begin, Index end) {
    Unfolded<T> unfolded(shape), d_unfolded(shape);
    const Buffer<T> of_sample(shape.weights);
    for (Index chunk = begin; chunk < end; ++chunk) {
      for (Index b = shape.batch * chunk / chunks; b < shape.batch * (chunk + 1) / chunks; ++b) {
        const Matrix<const T> d_out{d_y + b * shape.outputs * length, length};
        if (d_x) std::fill_n(d_x + b * size, size, 0);
        for (const Group& group : std::span(shape.groups, shape.group_count)) {
          const Index depth = group.inputs * shape.taps;
          const Rows<T> d_rows{d_out.from(group.first_output), group.outputs};
          unfolded.gather(group, x + b * size);
          dot_rows<T>(d_rows, {unfolded.rows, depth}, length,
                      {of_sample + group.first_weight, depth}, 1);
          if (!d_x) continue;
          combine_rows<T>({weight + group.first_weight, depth, 1, depth}, d_rows, length,
                          d_unfolded.rows, 1);
          d_unfolded.scatter_add(group, d_x + b * size);
        }
        add_scaled<T>(sums[chunk], 1, of_sample, shape.weights);
        for (Index o = 0; d_bias && o < shape.outputs; ++o)
          sums[chunk][shape.weights + o] += sum_of(d_out[o], length);
      }
    }
  });
  std::fill_n(d_weight, shape.weights, 0);
  if (d_bias) std::fill_n(d_bias, shape.outputs, 0);
  for (Index chunk = 0; chunk < chunks; ++chunk) {
    add_scaled<T>(d_weight, 1, sums[chunk], shape.weights);
    if (d_bias) add_scaled<T>(d_bias, 1, sums[chunk] + shape.weights, shape.outputs);
  }
}

template void group_convolution(GroupConvolution, const float*, const float*, const float*, float*,
                                int);
template void group_convolution(GroupConvolution, const double*, const double*, const double*,
                                double*, int);
template void group_convolution_backward(GroupConvolution, const float*, const float*, const float*,
                                         float*, float*, float*, int);
template void group_convolution_backward(GroupConvolution, const double*, const double*,
                                         const double*, double*, double*, double*, int);

}  // namespace railkern
