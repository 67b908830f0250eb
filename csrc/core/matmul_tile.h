// The register tile of the matrix products: each value of a multiplies a few vectors of b.
#pragma once

#include "core/matmul.h"

namespace railkern {

constexpr int kTileRows = 6, kTileVectors = Columns<float>::kWidth / kLanes<float>;
template <class T>
constexpr Index kTileWidth = Columns<T>::kWidth;

template <class T>
RAILKERN_INLINE Vec<T> splat_bits(T word) {
  return Vec<T>(splat(std::bit_cast<Unsigned<T>>(word)));
}

// How the right side of a product is laid out, beyond its rows.
template <class T>
struct Layout {
  Index hop = kTileWidth<T>;  // from each tile to the next
  Shifts shifts{};
};

// R rows of the output, over the C vectors that end with `last`.
template <int R, int C, bool Paired, class T, class Position>
RAILKERN_INLINE void combine_tile(Coefficients<T> a, Rows<T> b, const Layout<T>& layout,
                                  Matrix<T> out, Position last, Into into) {
  const Index hop = layout.hop;
  const auto at = [=](int c)
                      RAILKERN_LAMBDA { return Whole<T>{last.at - (C - 1 - c) * kLanes<T>}; };
  Vec<T> sums[R * C];
  RAILKERN_UNROLL
  for (auto& sum : sums) sum = Vec<T>{};
  for (Index shift = 0; shift < layout.shifts.count; ++shift) {
    const T* const factors = a.data + shift * layout.shifts.of_a;
    const Matrix<const T> rows = b.matrix.from(0, shift * layout.shifts.of_b);
    for (Index j = 0; j < b.count; ++j) {
      Vec<T> right[C] = {};
      // The longer side goes outermost, so that only the shorter one waits in registers.
      RAILKERN_UNROLL
      for (int i = 0; i < R * C; ++i) {
        const int r = R < C ? i % R : i / C, c = R < C ? i / R : i % C;
        const T* row = rows[j] + c / kTileVectors * (hop - kTileWidth<T>);
        if (r == 0) right[c] = c + 1 < C ? at(c)(row) : last(row);
        const T factor = factors[r * a.row_stride + j * a.column_stride];
        Vec<T>& sum = sums[r * C + c];
        if constexpr (Paired) {
          sum = add_bfloat16_products(sum, splat_bits(factor), right[c]);
        } else {
          sum += factor * right[c];
        }
      }
    }
  }
  RAILKERN_UNROLL
  for (int i = 0; i < R * C; ++i) {
    const auto write = [&](auto v) RAILKERN_LAMBDA {
      v.set(out[i / C], into == Into::kAdd ? v(out[i / C]) + sums[i] : sums[i]);
    };
    i % C + 1 < C ? write(at(i % C)) : write(last);
  }
}

// R rows of the output, from column `begin`, where a tile starts, to `end`.
template <int R, bool Paired = false, class T>
__attribute__((noinline)) void combine_strip(Coefficients<T> a, Rows<T> b, Matrix<T> out,
                                             Index begin, Index end, Into into,
                                             const Layout<T> layout = {}) {
  constexpr Index lanes = kLanes<T>, width = kTileWidth<T>;
  const Index hop = layout.hop;
  b.matrix.data += begin / width * hop;
  const auto whole_tiles = [&]<int Count>() RAILKERN_LAMBDA {
    for (; begin + Count * width <= end; begin += Count * width, b.matrix.data += Count * hop) {
      combine_tile<R, Count * kTileVectors, Paired>(a, b, layout, out.from(0, begin),
                                                    Whole<T>{Count * width - lanes}, into);
    }
  };
  // The multipliers need eight sums in flight.
  if constexpr (R * kTileVectors < 8) whole_tiles.template operator()<2>();
  whole_tiles.template operator()<1>();
  each_row_tile<kTileVectors>(
      0, ceil_div(end - begin, lanes), [&](Index, auto vectors) RAILKERN_LAMBDA {
        const Tail<T> last{(vectors - 1) * lanes, int(end - begin - (vectors - 1) * lanes)};
        combine_tile<R, vectors(), Paired>(a, b, layout, out.from(0, begin), last, into);
      });
}

}  // namespace railkern
