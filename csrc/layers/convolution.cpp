// A few samples at a time are transformed, multiplied and transformed back, so that no plane leaves
// the cache. The gradient of the input is the forward pass with its two sides exchanged.
#include "layers/tiles.h"

namespace railkern {
namespace {

constexpr Index kChunkRows = 96;           // about so many tiles are multiplied at once
constexpr Index kWeightBytes = 512 << 10;  // of transformed weights, which the second cache holds

template <class T>
constexpr Index kPanel = 256 / sizeof(T);

template <class T, const auto& S>
class Convolver {
 public:
  Convolver(Convolution shape, bool rounded, int threads)
      : shape_(shape),
        rounded_(rounded),
        tiles_(ceil_div(shape.y_length(), S.tile)),
        chunk_(ceil_div(kChunkRows, tiles_)),
        threads_(threads_for((double(shape.batch) * tiles_ + 8) * S.products * (shape.inputs + 16) *
                                 (shape.outputs + 16),
                             threads)),
        x_{shape.length, shape.inputs, shape.padding, tiles_},
        y_{shape.y_length(), shape.outputs, 0, tiles_} {}

  void forward(const T* x, const T* weight, T* y) const {
    if (shape_.batch * y_.length <= 48) return forward_directly(x, weight, y);
    apply(x_, x, y_, y, [&](Index left, Index width, const Planes<T>& out) {
      weights_by_input<S.of_taps, T>({rows_of(weight).from(left), width}, shape_.inputs, out);
    });
  }

  void input_gradient(const T* d_y, const T* weight, T* d_x) const {
    apply(y_, d_y, x_, d_x, [&](Index left, Index width, const Planes<T>& out) {
      weights_by_output<S.of_taps, T>({rows_of(weight).from(0, left * S.taps), shape_.outputs},
                                      width, out);
    });
  }

  // The batch is summed in segments that the shape alone decides, and so are the results.
  void weight_gradient(const T* x, const T* d_y, T* d_weight) const {
    constexpr Index side = 2 * kPanel<T>;
    const Index batch = shape_.batch, inputs = shape_.inputs, outputs = shape_.outputs;
    const Index panels = ceil_div(outputs, side), size = outputs * inputs * S.taps;
    const Index wanted =
        std::min({batch, batch * tiles_ / 200, 8 / (panels * ceil_div(inputs, side))});
    const Index segments = std::bit_floor<std::size_t>(std::max<Index>(wanted, 1));
    const Index shares = ceil_div(threads_, segments * panels);
    const Index height = std::min(side, round_up(ceil_div(inputs, shares), kLanes<T>));
    const Index blocks = ceil_div(inputs, height);

    const Grid<T> later(segments - 1, size);
    parallel_ranges(segments * panels * blocks, threads_, [&](Index begin, Index end) {
      for (Index task = begin; task < end; ++task) {
        const Index segment = task / blocks / panels, first = batch * segment / segments;
        const Index samples = batch * (segment + 1) / segments - first;
        const Index top = task % blocks * height, left = task / blocks % panels * side;
        correlate(x, {first, samples, top, std::min(height, inputs - top)}, d_y,
                  {first, samples, left, std::min(side, outputs - left)},
                  rows_of(segment ? later[segment - 1] : d_weight).from(left, top * S.taps));
      }
    });
    for (Index s = 0; s + 1 < segments; ++s) add_scaled<T>(d_weight, 1, later[s], size);
  }

 private:
  template <class U>
  Matrix<U> rows_of(U* weight) const {
    return {weight, shape_.inputs * S.taps};
  }

  // For so few positions that transforming the weights would cost more than it saves.
  void forward_directly(const T* x, const T* weight, T* y) const {
    const Index rows = shape_.batch * y_.length, inputs = shape_.inputs, outputs = shape_.outputs;
    const Index depth = inputs * S.taps;
    // Either the positions or the filters can lie across the lanes. The filters are read only once.
    const bool is_packed =
        cost_of_dot_columns<T>(rows) + kTransposingCost / depth + kTransposingCost / outputs <
        cost_of_dot_rows<T>(rows, outputs, depth);
    // dot_rows picks its route by size, so it gets the same blocks of filters under any threads.
    constexpr Index kBlock = 32;
    parallel_ranges(ceil_div(outputs, kBlock), threads_, [&](Index first, Index last) {
      const Index begin = first * kBlock, end = std::min(last * kBlock, outputs);
      const Grid<T> windows(rows, depth);
      Buffer<T> zeros(inputs);
      zeros.fill(0);
      for (Index row = 0; row < rows; ++row) {
        const T* at_tap[S.taps];
        for (int tap = 0; tap < S.taps; ++tap) {
          const Index t = row % y_.length * S.stride + tap - shape_.padding;
          const bool is_inside = t >= 0 && t < x_.length;
          at_tap[tap] = is_inside ? x + (row / y_.length * x_.length + t) * inputs : zeros.data();
        }
        T* const window = windows[row];
        for (Index c = 0; c < inputs; ++c) {
          for (int tap = 0; tap < S.taps; ++tap) window[c * S.taps + tap] = at_tap[tap][c];
        }
      }
      if (is_packed) {
        Columns<T> packed(rows, depth);
        packed.set({windows, rows});
        const Grid<T> turned(end - begin, rows);
        dot_columns<T>({rows_of(weight).from(begin), end - begin}, packed, turned, 1);
        return transpose_matrix<T>({turned, end - begin}, rows, {y + begin, outputs});
      }
      for (Index o = begin; o < end; o += kBlock) {
        dot_rows<T>({windows, rows}, {rows_of(weight).from(o), std::min(kBlock, end - o)}, depth,
                    {y + o, outputs}, 1);
      }
    });
  }

  void apply(auto from, const T* in, auto to, T* out, auto make_weights) const {
    const Index fitting = kWeightBytes / (S.products * words(from.channels) * sizeof(T));
    const Index share =
        round_up(ceil_div(to.channels, shape_.batch < threads_ ? threads_ : 1), kLanes<T>);
    const Index width =
        std::min({to.channels, share, std::max<Index>(fitting / kPanel<T>, 1) * kPanel<T>});
    const Index panels = ceil_div(to.channels, width);
    // A thread that keeps to its own samples finds them in its cache, but transforms every weight.
    const bool by_samples =
        shape_.batch >= threads_ && (panels % threads_ || shape_.batch * tiles_ > 256 * threads_);
    parallel_ranges(by_samples ? shape_.batch : panels, threads_, [&](Index begin, Index end) {
      const Index first = by_samples ? begin : 0, last = by_samples ? end : shape_.batch;
      const Planes<T> weights(S.products, from.channels, width),
          inputs(S.products, chunk_ * tiles_, from.channels),
          products(S.products, chunk_ * tiles_, width);
      for (Index panel = by_samples ? 0 : begin; panel < (by_samples ? panels : end); ++panel) {
        const Index left = panel * width, count = std::min(width, to.channels - left);
        make_weights(left, count, weights);
        round_down_columns(weights, from.channels, count);
        for (Index b = first; b < last; b += chunk_) {
          const Index samples = std::min(chunk_, last - b), rows = samples * tiles_;
          from.to_planes(in, {b, samples, 0, from.channels}, inputs);
          round_along_rows(inputs, rows, from.channels);
          for (Index j = 0; j < S.products; ++j) {
            multiply(as_is(inputs.of_product(j), rows),
                     {weights.of_product(j), words(from.channels)}, count, products.of_product(j),
                     Into::kReplace);
          }
          to.from_planes(products, {b, samples, left, count}, out);
        }
      }
    });
  }

  // The part of the weights' gradient that a block of x and one of d_y give.
  void correlate(const T* x, Block of_x, const T* d_y, Block of_y, Matrix<T> d_weight) const {
    const Index chunk = chunk_ * (rounded_ ? 2 : 1);
    const Planes<T> inputs(S.products, chunk * tiles_, of_x.width),
        outputs(S.products, chunk * tiles_, of_y.width), sums(S.products, of_x.width, of_y.width);
    for (Index b = 0; b == 0 || b < of_x.samples; b += chunk) {
      const Index samples = std::min(chunk, of_x.samples - b), rows = samples * tiles_;
      x_.to_planes(x, {of_x.first + b, samples, of_x.left, of_x.width}, inputs);
      round_down_columns(inputs, rows, of_x.width);
      y_.to_planes(d_y, {of_y.first + b, samples, of_y.left, of_y.width}, outputs);
      round_down_columns(outputs, rows, of_y.width);
      for (Index j = 0; j < S.products; ++j) {
        multiply(transposed(inputs.of_product(j), of_x.width), {outputs.of_product(j), words(rows)},
                 of_y.width, sums.of_product(j), b ? Into::kAdd : Into::kReplace);
      }
    }
    weights_from_planes<S.of_taps>(sums, of_x.width, of_y.width, d_weight);
  }

  // In bfloat16, values are paired along the axis that a product sums over.
  Index words(Index values) const { return rounded_ ? ceil_div(values, 2) : values; }

  void round_along_rows(const Planes<T>& planes, Index rows, Index columns) const {
    if constexpr (kMayRound<T>) {
      for (Index j = 0; rounded_ && j < S.products; ++j)
        pair_columns(planes.of_product(j), rows, columns);
    }
  }

  void round_down_columns(const Planes<T>& planes, Index rows, Index columns) const {
    if constexpr (kMayRound<T>) {
      for (Index j = 0; rounded_ && j < S.products; ++j)
        pair_rows(planes.of_product(j), rows, columns);
    }
  }

  void multiply(Coefficients<T> a, Rows<T> b, Index width, Matrix<T> out, Into into) const {
    if constexpr (kMayRound<T>) {
      if (rounded_) return combine_paired_rows(a, b, width, out, into);
    }
    combine_few_rows(a, b, width, out, into);
  }

  const Convolution shape_;
  const bool rounded_;
  const Index tiles_, chunk_;
  const int threads_;
  const Tiling<T, S.of_inputs, S.tile * S.stride> x_;
  const Tiling<T, S.from_products.transposed(), S.tile> y_;
};

template <class T>
void with_convolver(Convolution shape, int threads, auto body) {
  const bool rounded = kMayRound<T> && shape.in_bfloat16 && has_bfloat16_products();
  with_scheme<T>(shape, rounded,
                 [&]<const auto & S>() { body(Convolver<T, S>(shape, rounded, threads)); });
}

}  // namespace

template <class T>
void convolution(Convolution shape, const T* x, const T* weight, T* y, int threads) {
  with_convolver<T>(shape, threads,
                    [&](const auto& convolver) { convolver.forward(x, weight, y); });
}

template <class T>
void convolution_backward(Convolution shape, const T* x, const T* weight, const T* d_y, T* d_x,
                          T* d_weight, int threads) {
  with_convolver<T>(shape, threads, [&](const auto& convolver) {
    if (d_x) convolver.input_gradient(d_y, weight, d_x);
    convolver.weight_gradient(x, d_y, d_weight);
  });
}

template void convolution(Convolution, const float*, const float*, float*, int);
template void convolution(Convolution, const double*, const double*, double*, int);
template void convolution_backward(Convolution, const float*, const float*, const float*, float*,
                                   float*, int);
template void convolution_backward(Convolution, const double*, const double*, const double*,
                                   double*, double*, int);

}  // namespace railkern
