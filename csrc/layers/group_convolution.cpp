// One group of one sample at a time: its channels are padded in cache, and the convolution is then
// a small matrix product along time, summed over the taps.
#include <numeric>
#include <span>
#include <vector>

#include "core/matmul.h"
#include "layers/layers.h"

namespace railkern {
namespace {

std::span<const Group> groups_of(const GroupConvolution& shape) {
  return {shape.groups, std::size_t(shape.group_count)};
}

// Under a stride, taps take turns to read different samples. Those that read the same ones are a
// phase, and on those samples alone they are a convolution with a stride of 1.
struct Phase {
  Index first_tap, taps;
  Index begin, count;  // of the positions that are samples, and not padding
  Index source;        // the sample at `begin`
};

template <class T>
class GroupConvolver {
 public:
  explicit GroupConvolver(const GroupConvolution& shape)
      : shape_(shape),
        length_(shape.y_length()),
        period_(shape.stride / std::gcd(shape.stride, shape.dilation)),
        gap_(shape.dilation * period_ / shape.stride),
        reach_((shape.taps - 1) / period_ * gap_),
        most_inputs_(std::ranges::max(groups_of(shape), {}, &Group::inputs).inputs),
        inputs_(std::min(period_, shape.taps) * most_inputs_, length_ + reach_) {
    inputs_.fill(0);  // the padding, which gather() never touches
    for (Index tap = 0; tap < std::min(period_, shape.taps); ++tap) {
      const Index taps = ceil_div(shape.taps - tap, period_), span = length_ + (taps - 1) * gap_;
      const Index shift = tap * shape.dilation - shape.padding;
      const Index begin = std::min(ceil_div(std::max<Index>(-shift, 0), shape.stride), span);
      const Index end = std::clamp(ceil_div(shape.length - shift, shape.stride), begin, span);
      phases_.push_back(
          {tap, taps, begin, end - begin, begin < end ? begin * shape.stride + shift : 0});
    }
  }

  // `weight` and `out` are the group's own.
  void forward(const Group& group, const T* sample, const T* weight, Matrix<T> out) {
    for (const Phase& phase : phases_) {
      combine_shifted_rows<T>(
          {weight + phase.first_tap, group.outputs, group.inputs * shape_.taps, shape_.taps},
          gather(group, phase, sample), {phase.taps, period_, gap_}, length_, out,
          phase.first_tap ? Into::kAdd : Into::kReplace);
    }
  }

  // Fills a matrix (inputs, outputs) for each tap.
  void weight_gradient(const Group& group, const T* sample, Rows<T> d_out, T* by_tap) {
    const bool is_packed =
        cost_of_dot_columns<T>(group.outputs) + kTransposingCost / (group.inputs * shape_.taps) <
        cost_of_dot_rows<T>(group.inputs, group.outputs, length_);
    Columns<T> packed(is_packed ? group.outputs : 0, length_);
    if (is_packed) packed.set(d_out);
    for (const Phase& phase : phases_) {
      const Rows<T> rows = gather(group, phase, sample);
      for (Index n = 0; n < phase.taps; ++n) {
        const Rows<T> shifted{rows.matrix.from(0, n * gap_), rows.count};
        const Index tap = phase.first_tap + n * period_;
        const Matrix<T> out{by_tap + tap * group.inputs * group.outputs, group.outputs};
        is_packed ? dot_columns(shifted, packed, out, 1)
                  : dot_rows(shifted, d_out, length_, out, 1);
      }
    }
  }

  // The same convolution, backwards in time and from outputs to inputs.
  void add_input_gradient(const Group& group, const T* weight, Rows<T> d_out, T* d_sample) {
    if (!d_inputs_.data) {
      d_inputs_ = Grid<T>(most_inputs_, length_ + reach_);
      d_outputs_ = Grid<T>(std::ranges::max(groups_of(shape_), {}, &Group::outputs).outputs,
                           length_ + 2 * reach_ + kLanes<T>);
      d_outputs_.fill(0);
    }
    for (Index o = 0; o < d_out.count; ++o) {
      std::copy_n(d_out.matrix[o], length_, d_outputs_[o] + reach_);
    }
    for (const Phase& phase : phases_) {
      combine_shifted_rows<T>(
          {weight + phase.first_tap, group.inputs, shape_.taps, group.inputs * shape_.taps},
          {d_outputs_.from(0, reach_ + phase.begin), d_out.count}, {phase.taps, period_, -gap_},
          round_up(phase.count, kLanes<T>), d_inputs_, Into::kReplace);
      for (Index c = 0; c < group.inputs; ++c) {
        T* const d_x = d_sample + start_of(group, c) + phase.source;
        if (shape_.stride == 1) {
          add_scaled<T>(d_x, 1, d_inputs_[c], phase.count);
        } else {
          for (Index t = 0; t < phase.count; ++t) d_x[t * shape_.stride] += d_inputs_[c][t];
        }
      }
    }
  }

 private:
  Index start_of(const Group& group, Index input) const {
    return shape_.order[group.first_input + input] * shape_.length;
  }

  Rows<T> gather(const Group& group, const Phase& phase, const T* sample) {
    const Matrix<T> rows = inputs_.from(phase.first_tap * most_inputs_);
    for (Index c = 0; c < group.inputs; ++c) {
      const T* const x = sample + start_of(group, c) + phase.source;
      T* const row = rows[c] + phase.begin;
      if (shape_.stride == 1) {
        std::copy_n(x, phase.count, row);
      } else {
        for (Index t = 0; t < phase.count; ++t) row[t] = x[t * shape_.stride];
      }
    }
    return {rows, group.inputs};
  }

  const GroupConvolution shape_;
  const Index length_;
  // A phase's taps are `period_` apart, and read positions `gap_` apart, over at most `reach_`.
  const Index period_, gap_, reach_;
  const Index most_inputs_;
  std::vector<Phase> phases_;
  Grid<T> inputs_, d_inputs_, d_outputs_;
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
    GroupConvolver<T> convolver(shape);
    for (Index b = begin; b < end; ++b) {
      const Matrix<T> out{y + b * shape.outputs * length, length};
      for (const Group& group : groups_of(shape)) {
        convolver.forward(group, x + b * shape.channels * shape.length, weight + group.first_weight,
                          out.from(group.first_output));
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
  Grid<T> sums(std::max<Index>(chunks, 1), shape.weights + shape.outputs);
  sums.fill(0);
  parallel_ranges(chunks, threads_of(shape, threads), [&](Index begin, Index end) {
    GroupConvolver<T> convolver(shape);
    const Buffer<T> of_sample(shape.weights);
    for (Index chunk = begin; chunk < end; ++chunk) {
      for (Index b = shape.batch * chunk / chunks; b < shape.batch * (chunk + 1) / chunks; ++b) {
        const Matrix<const T> d_out{d_y + b * shape.outputs * length, length};
        if (d_x) std::fill_n(d_x + b * size, size, 0);
        for (const Group& group : groups_of(shape)) {
          const Rows<T> d_rows{d_out.from(group.first_output), group.outputs};
          convolver.weight_gradient(group, x + b * size, d_rows, of_sample + group.first_weight);
          if (!d_x) continue;
          convolver.add_input_gradient(group, weight + group.first_weight, d_rows, d_x + b * size);
        }
        add_scaled<T>(sums[chunk], 1, of_sample, shape.weights);
        for (Index o = 0; d_bias && o < shape.outputs; ++o)
          sums[chunk][shape.weights + o] += sum_of(d_out[o], length);
      }
    }
  });
  T* const total = sums[0];
  for (Index chunk = 1; chunk < chunks; ++chunk) {
    add_scaled<T>(total, 1, sums[chunk], shape.weights + shape.outputs);
  }
  for (const Group& group : groups_of(shape)) {
    for (Index tap = 0; tap < shape.taps; ++tap) {
      const T* of_tap = total + group.first_weight + tap * group.inputs * group.outputs;
      for (Index n = 0; n < group.inputs * group.outputs; ++n) {
        const Index filter = n % group.outputs * group.inputs + n / group.outputs;
        d_weight[group.first_weight + filter * shape.taps + tap] = of_tap[n];
      }
    }
  }
  if (d_bias) std::copy_n(total + shape.weights, shape.outputs, d_bias);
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
