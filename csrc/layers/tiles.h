// Takes signals and weights to the planes that a Winograd scheme multiplies, and back.
#pragma once

#include "core/matmul.h"
#include "core/transpose.h"
#include "layers/winograd.h"

namespace railkern {

// A matrix for each product, all of one shape.
template <class T>
class Planes {
 public:
  Planes(Index products, Index rows, Index columns)
      : rows_(rows | 1), grid_(products * rows_, columns) {}
  Matrix<T> of_product(Index j) const { return grid_.from(j * rows_); }
  Matrix<T> of_row(Index r) const { return {grid_[r], rows_ * grid_.stride}; }

 private:
  Index rows_;
  Grid<T> grid_;
};

// Some samples of a batch, and some channels of each.
struct Block {
  Index first, samples, left, width;
};

// How the tiles lie on x or on y. ToProducts maps the positions of one to its products.
template <class T, auto ToProducts, int Hop>
struct Tiling {
  Index length, channels, offset, tiles;

  // The planes get a row for each tile.
  void to_planes(const T* signal, Block block, const Planes<T>& out) const {
    const auto [length, channels, offset, tiles] = *this;
    for (Index b = 0; b < block.samples; ++b) {
      const Matrix<const T> sample{signal + start_of(block, b), channels};
      for (Index tile = 0; tile < tiles; ++tile) {
        const Index start = tile * Hop - offset;
        const Matrix<T> products = out.of_row(b * tiles + tile);
        const auto transform = [=](auto is_inside) RAILKERN_LAMBDA {
          each_vector<T>(block.width, [=](auto v) {
            ToProducts.apply(
                [=](int i) { return is_inside(start + i) ? v(sample[start + i]) : Vec<T>{}; },
                [=](int j, Vec<T> value) { store(products[j] + v.at, value); });
          });
        };
        if (start >= 0 && start + kSpan <= length) {
          transform([](Index) { return true; });
        } else {
          transform([end = length](Index t) { return t >= 0 && t < end; });
        }
      }
    }
  }

  // The transpose of the above. Tiles may overlap, or leave gaps.
  void from_planes(const Planes<T>& in, Block block, T* signal) const {
    const auto [length, channels, offset, tiles] = *this;
    for (Index b = 0; b < block.samples; ++b) {
      const Matrix<T> sample{signal + start_of(block, b), channels};
      const Matrix<T> first = in.of_row(b * tiles);
      const Index pitch = in.of_product(0).stride;
      each_vector<T>(block.width, [=, length = length, offset = offset, tiles = tiles](auto v) {
        Vec<T> pending[kSpan + Hop] = {};
        for (Index tile = 0, t = -offset; t < length; ++tile, t += Hop) {
          if (tile < tiles) {
            kTransposed<ToProducts>.apply(
                [&](int j) { return load(first[j] + tile * pitch + v.at); },
                [&](int i, Vec<T> value) {
                  pending[i] = i < kSpan - Hop ? pending[i] + value : value;
                });
          }
          RAILKERN_UNROLL
          for (int i = 0; i < kSpan + Hop; ++i) {
            if (i < Hop && t + i >= 0 && t + i < length) v.set(sample[t + i], pending[i]);
            pending[i] = i < kSpan ? pending[i + Hop] : Vec<T>{};
          }
        }
      });
    }
  }

 private:
  static constexpr int kSpan = ToProducts.columns;

  Index start_of(Block block, Index b) const {
    return (block.first + b) * length * channels + block.left;
  }
};

// Weights (outputs, inputs * taps) as planes with a row for each input, over some outputs.
template <auto OfTaps, class T>
void weights_by_input(Rows<T> weights, Index inputs, const Planes<T>& out) {
  constexpr Index taps = OfTaps.columns;
  const Grid<T> turned(kLanes<T> * taps, weights.count);
  for (Index top = 0; top < inputs; top += kLanes<T>) {
    const Index count = std::min<Index>(kLanes<T>, inputs - top);
    transpose_matrix<T>({weights.matrix.from(0, top * taps), weights.count}, count * taps, turned);
    for (Index c = 0; c < count; ++c) {
      const Matrix<T> by_tap = turned.from(c * taps), products = out.of_row(top + c);
      each_vector<T>(weights.count, [=](auto v) {
        OfTaps.apply([=](int t) { return v(by_tap[t]); },
                     [=](int j, Vec<T> value) { store(products[j] + v.at, value); });
      });
    }
  }
}

// The transpose of the above, which gives the weights' gradient.
template <auto OfTaps, class T>
void weights_from_planes(const Planes<T>& in, Index inputs, Index outputs, Matrix<T> weights) {
  constexpr Index taps = OfTaps.columns;
  const Grid<T> turned(kLanes<T> * taps, outputs);
  for (Index top = 0; top < inputs; top += kLanes<T>) {
    const Index count = std::min<Index>(kLanes<T>, inputs - top);
    for (Index c = 0; c < count; ++c) {
      const Matrix<T> by_tap = turned.from(c * taps), products = in.of_row(top + c);
      each_vector<T>(outputs, [=](auto v) {
        kTransposed<OfTaps>.apply([=](int j) { return v(products[j]); },
                                  [=](int t, Vec<T> value) { store(by_tap[t] + v.at, value); });
      });
    }
    transpose_matrix<T>({turned, count * taps}, outputs, weights.from(0, top * taps));
  }
}

// Values Start, Start + Step and so on of up to three vectors laid end to end.
template <int Step, int Start, class V>
RAILKERN_INLINE V every_nth(const V (&run)[3]) {
  constexpr int two = 2 * kLanes<Scalar<V>>;
  const V most = shuffle<[](int i) { return (Start + i * Step) % two; }>(run[0], run[1]);
  return shuffle<[](int i) { return Start + i * Step < two ? i : Start + i * Step - two / 2; }>(
      most, run[2]);
}

// The same weights as planes with a row for each output, over some inputs.
template <auto OfTaps, class T>
void weights_by_output(Rows<T> weights, Index inputs, const Planes<T>& out) {
  constexpr int taps = OfTaps.columns, lanes = kLanes<T>;
  for (Index o = 0; o < weights.count; ++o) {
    const Matrix<T> products = out.of_row(o);
    each_vector<T>(inputs, [=](auto v) {
      Vec<T> run[3] = {};
      RAILKERN_UNROLL
      for (int n = 0; n < taps; ++n) {
        const T* from = weights.matrix[o] + v.at * taps + n * lanes;
        const int count = std::clamp(v.count * taps - n * lanes, 0, lanes);
        run[n] = count == lanes ? load(from) : load_first(from, count);
      }
      const Vec<T> by_tap[] = {every_nth<taps, 0>(run), every_nth<taps, 1 % taps>(run),
                               every_nth<taps, 2 % taps>(run)};
      OfTaps.apply([&](int t) { return by_tap[t]; },
                   [=](int j, Vec<T> value) { store(products[j] + v.at, value); });
    });
  }
}

}  // namespace railkern
