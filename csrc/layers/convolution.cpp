// The gradient of the input is the forward pass with its two sides exchanged.
#include "core/bfloat16.h"
#include "layers/winograd.h"

namespace railkern {
namespace {

// Weights are transformed for this many channels at a time, so that they never leave the cache.
template <class T>
constexpr Index kPanel = 256 / sizeof(T);

// How the tiles lie on x or on y, and the map from a tile's positions to its products.
template <class T>
struct Side {
  Index length, channels, span, hop, offset;
  Coefficients<T> to_products;

  struct Extent {
    Index first, skipped, count;
  };
  Extent extent(Index tile) const {
    const Index start = tile * hop - offset, first = std::clamp<Index>(start, 0, length);
    return {first, std::clamp<Index>(first - start, 0, span),
            std::clamp(start + span, first, length) - first};
  }
};

// The axis that a matrix product will sum over. In bfloat16, values are paired along it.
enum class Summed { kChannels, kTiles };

// A matrix for each product, each with the same rows.
template <class T>
struct Planes {
  Planes(Index products, Index rows, Index columns)
      : rows(rows | 1), grid(products * this->rows, columns) {}
  Matrix<T> of_product(Index j) const { return grid.from(j * rows); }
  Matrix<T> of_row(Index r) const { return {grid[r], rows * grid.stride}; }

  Index rows;
  Grid<T> grid;
};

template <class T>
class Convolver {
 public:
  Convolver(Convolution shape, const T* weight, int threads)
      : shape_(shape),
        weight_{weight, shape.inputs * shape.taps},
        rounded_(shape.in_bfloat16 && std::is_same_v<T, float> && has_bfloat16_products()),
        scheme_(scheme_for<T>(shape, rounded_)),
        n_(scheme_.products),
        tiles_(ceil_div(shape.y_length(), scheme_.tile)),
        threads_(threads_for(
            double(shape.batch) * tiles_ * n_ * (shape.inputs + 32) * (shape.outputs + 32),
            threads)),
        x_side{shape.length,   shape.inputs,
               scheme_.window, scheme_.tile * shape.stride,
               shape.padding,  {scheme_.of_inputs.data(), n_, scheme_.window, 1}},
        y_side{shape.y_length(),
               shape.outputs,
               scheme_.tile,
               scheme_.tile,
               0,
               {scheme_.from_products.data(), n_, 1, n_}} {}

  Planes<T> transform(const Side<T>& side, const T* signal, Summed summed) const {
    const Index rows = shape_.batch * tiles_, channels = side.channels;
    const bool by_tiles = summed == Summed::kTiles;
    Planes<T> out(n_, by_tiles ? words(rows) : rows, by_tiles ? channels : words(channels));
    parallel_ranges(ceil_div(rows, 2), threads_, [&](Index begin, Index end) {
      const Planes<T> two(n_, rounded_ ? 2 : 0, channels);
      for (Index r = 2 * begin, b = r / tiles_, tile = r % tiles_; r < std::min(2 * end, rows);
           ++r) {
        const Matrix<const T> sample{signal + b * side.length * channels, channels};
        const auto [first, skipped, count] = side.extent(tile);
        combine_few_rows<T>(side.to_products.from(0, skipped), {sample.from(first), count},
                            channels, rounded_ ? two.of_row(r % 2) : out.of_row(r));
        if (++tile == tiles_) tile = 0, ++b;
        for (Index j = 0; rounded_ && j < n_; ++j) {
          const Matrix<T> fresh = two.of_product(j);
          if (!by_tiles) {
            pair_neighbours(fresh[r % 2], channels, out.of_product(j)[r]);
          } else if (r % 2 || r + 1 == rows) {
            pair_rows<T>(fresh[0], r % 2 ? fresh[1] : nullptr, channels, out.of_product(j)[r / 2]);
          }
        }
      }
    });
    return out;
  }

  // Multiplies one side's planes by the weights, and turns the products into the other side.
  void apply(const Planes<T>& in, const Side<T>& from, const Side<T>& to, T* signal) const {
    const Index samples = std::max<Index>(1, 96 / tiles_), blocks = ceil_div(shape_.batch, samples);
    parallel_ranges(ceil_div(to.channels, kPanel<T>) * blocks, threads_,
                    [&](Index begin, Index end) {
                      const Planes<T> weights(n_, from.channels, kPanel<T>),
                          products(n_, samples * tiles_, kPanel<T>);
                      for (Index task = begin; task < end; ++task) {
                        const Index left = task / blocks * kPanel<T>,
                                    width = std::min(kPanel<T>, to.channels - left);
                        if (task == begin || task % blocks == 0) {
                          &to == &y_side ? weights_to_y(left, width, weights)
                                         : weights_to_x(left, width, weights);
                          for (Index j = 0; rounded_ && j < n_; ++j) {
                            const Matrix<T> plane = weights.of_product(j);
                            for (Index c = 0; c < from.channels; c += 2)
                              pair_rows<T>(plane[c], c + 1 < from.channels ? plane[c + 1] : nullptr,
                                           width, plane[c / 2]);
                          }
                        }
                        const Index first = task % blocks * samples,
                                    count = std::min(samples, shape_.batch - first);
                        for (Index j = 0; j < n_; ++j) {
                          multiply(as_is(in.of_product(j).from(first * tiles_), count * tiles_),
                                   {weights.of_product(j), words(from.channels)}, width,
                                   products.of_product(j));
                        }
                        for (Index b = 0; b < count; ++b) {
                          const Matrix<T> sample{
                              signal + (first + b) * to.length * to.channels + left, to.channels};
                          untransform(to, products, b * tiles_, width, sample);
                        }
                      }
                    });
  }

  void weight_gradient(const Planes<T>& x, const Planes<T>& d_y, T* d_weight) const {
    const Index rows = shape_.batch * tiles_, taps = shape_.taps,
                panels = ceil_div(shape_.outputs, kPanel<T>);
    // A task takes all inputs of a panel, unless that would leave threads idle.
    const Index height = ceil_div(shape_.inputs, ceil_div(threads_, panels)),
                blocks = ceil_div(shape_.inputs, height);
    parallel_ranges(panels * blocks, threads_, [&](Index begin, Index end) {
      const Planes<T> products(n_, height, kPanel<T>);
      const Grid<T> by_tap(height * taps, kPanel<T>);
      for (Index task = begin; task < end; ++task) {
        const Index left = task / blocks * kPanel<T>,
                    width = std::min(kPanel<T>, shape_.outputs - left);
        const Index top = task % blocks * height, count = std::min(height, shape_.inputs - top);
        for (Index j = 0; j < n_; ++j) {
          multiply(transposed(x.of_product(j).from(0, top), count),
                   {d_y.of_product(j).from(0, left), words(rows)}, width, products.of_product(j));
        }
        for (Index c = 0; c < count; ++c) {
          combine_few_rows<T>({scheme_.of_taps.data(), taps, 1, taps}, {products.of_row(c), n_},
                              width, by_tap.from(c * taps));
        }
        transpose_matrix<T>({by_tap, count * taps}, width,
                            Matrix<T>{d_weight, weight_.stride}.from(left, top * taps));
      }
    });
  }

  bool is_rounded() const { return rounded_; }

 private:
  Index words(Index values) const { return rounded_ ? ceil_div(values, 2) : values; }

  // Dense rows of a are taken whole, which streams them. Otherwise a block of b stays in cache.
  void multiply(Coefficients<T> a, Rows<T> b, Index width, Matrix<T> out) const {
    const Index step = a.column_stride == 1 ? 512 : 64;
    for (Index j = 0; j == 0 || j < b.count; j += step) {
      const Rows<T> block{b.matrix.from(j), std::min(step, b.count - j)};
      const Into into = j ? Into::kAdd : Into::kReplace;
      if (!rounded_) {
        combine_few_rows(a.from(0, j), block, width, out, into);
      } else if constexpr (std::is_same_v<T, float>) {
        combine_paired_rows(a.from(0, j), block, width, out, into);
      }
    }
  }

  Coefficients<T> of_taps() const { return {scheme_.of_taps.data(), n_, shape_.taps, 1}; }

  // A row for each input, over the outputs from `left` on.
  void weights_to_y(Index left, Index width, const Planes<T>& out) const {
    const Grid<T> by_tap(weight_.stride, width);
    transpose_matrix<T>({weight_.from(left), width}, weight_.stride, by_tap);
    for (Index c = 0; c < shape_.inputs; ++c) {
      combine_few_rows<T>(of_taps(), {by_tap.from(c * shape_.taps), shape_.taps}, width,
                          out.of_row(c));
    }
  }

  // A row for each output, over the inputs from `left` on. Two transposes part the taps.
  void weights_to_x(Index left, Index width, const Planes<T>& out) const {
    const Index taps = shape_.taps;
    const Grid<T> turned(width * taps, kPanel<T>);
    const Planes<T> by_tap(taps, kPanel<T>, width);
    for (Index top = 0; top < shape_.outputs; top += kPanel<T>) {
      const Index count = std::min(kPanel<T>, shape_.outputs - top);
      transpose_matrix<T>({weight_.from(top, left * taps), count}, width * taps, turned);
      for (Index t = 0; t < taps; ++t) {
        transpose_matrix<T>({{turned[t], taps * turned.stride}, width}, count,
                            by_tap.of_product(t));
      }
      for (Index o = 0; o < count; ++o)
        combine_few_rows<T>(of_taps(), {by_tap.of_row(o), taps}, width, out.of_row(top + o));
    }
  }

  void untransform(const Side<T>& side, const Planes<T>& products, Index row, Index width,
                   Matrix<T> sample) const {
    // The tiles of y abut, but those of x may overlap or leave gaps.
    const Into into = &side == &y_side ? Into::kReplace : Into::kAdd;
    for (Index t = 0; into == Into::kAdd && t < side.length; ++t) {
      each_vector<T>(width, [&](auto v) { v.set(sample[t], Vec<T>{}); });
    }
    for (Index tile = 0; tile < tiles_; ++tile) {
      const auto [first, skipped, count] = side.extent(tile);
      const Coefficients<T> map = side.to_products.from(0, skipped);
      combine_few_rows<T>({map.data, count, map.column_stride, map.row_stride},
                          {products.of_row(row + tile), n_}, width, sample.from(first), into);
    }
  }

  const Convolution shape_;
  const Matrix<const T> weight_;
  const bool rounded_;
  const Scheme<T> scheme_;
  const Index n_, tiles_;
  const int threads_;

 public:
  const Side<T> x_side, y_side;
};

// For so few positions that transforming the weights would cost more than it saves.
template <class T>
void convolve_directly(Convolution shape, const T* x, const T* weight, T* y, int threads) {
  const Index length = shape.y_length(), rows = shape.batch * length,
              width = shape.inputs * shape.taps;
  const Grid<T> windows(rows, width);
  for (Index row = 0; row < rows; ++row) {
    for (Index tap = 0; tap < shape.taps; ++tap) {
      const Index t = row % length * shape.stride + tap - shape.padding;
      const T* from = t >= 0 && t < shape.length
                          ? x + (row / length * shape.length + t) * shape.inputs
                          : nullptr;
      for (Index c = 0; c < shape.inputs; ++c)
        windows[row][c * shape.taps + tap] = from ? from[c] : 0;
    }
  }
  dot_rows<T>({windows, rows}, {{weight, width}, shape.outputs}, width, {y, shape.outputs},
              threads);
}

}  // namespace

template <class T>
void convolution(Convolution shape, const T* x, const T* weight, T* y, int threads) {
  if (shape.batch * shape.y_length() <= 48) return convolve_directly(shape, x, weight, y, threads);
  const Convolver<T> convolver(shape, weight, threads);
  const Planes<T> planes = convolver.transform(convolver.x_side, x, Summed::kChannels);
  convolver.apply(planes, convolver.x_side, convolver.y_side, y);
}

template <class T>
void convolution_backward(Convolution shape, const T* x, const T* weight, const T* d_y, T* d_x,
                          T* d_weight, int threads) {
  const Convolver<T> convolver(shape, weight, threads);
  Planes<T> of_d_y = convolver.transform(convolver.y_side, d_y, Summed::kChannels);
  convolver.apply(of_d_y, convolver.y_side, convolver.x_side, d_x);
  if (convolver.is_rounded()) of_d_y = convolver.transform(convolver.y_side, d_y, Summed::kTiles);
  convolver.weight_gradient(convolver.transform(convolver.x_side, x, Summed::kTiles), of_d_y,
                            d_weight);
}

template void convolution(Convolution, const float*, const float*, float*, int);
template void convolution(Convolution, const double*, const double*, double*, int);
template void convolution_backward(Convolution, const float*, const float*, const float*, float*,
                                   float*, int);
template void convolution_backward(Convolution, const double*, const double*, const double*,
                                   double*, double*, int);

}  // namespace railkern
