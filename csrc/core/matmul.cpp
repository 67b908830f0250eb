#include "core/matmul.h"

#include "core/lanes.h"
#include "core/matmul_tile.h"

namespace railkern {
namespace {

template <class T>
struct Product {
  static constexpr int kSums = 1, kPlanes = 1, kRows = kRegisters == 32 ? 6 : 4;
  static constexpr int columns(int rows) { return kRegisters == 32 ? 4 : std::min(12 / rows, 4); }
  Vec<T> load(const T* row, auto v) const { return v(row); }
  void add(Vec<T>* sums, Vec<T> a, Vec<T> b) const { *sums += a * b; }
};

// For a small result of very many rows, which threads can share only in fixed segments.
constexpr Index kSegment = 512;
template <class T>
void combine_in_segments(Coefficients<T> a, Rows<T> b, Index length, Matrix<T> out, int threads,
                         Into into) {
  const Index segments = b.count / kSegment;
  const Grid<T> partial(segments * a.rows, length);
  parallel_ranges(segments, threads, [&](Index begin, Index end) {
    for (Index s = begin; s < end; ++s) {
      const Index first = b.count * s / segments, last = b.count * (s + 1) / segments;
      combine_rows(a.from(0, first), {b.matrix.from(first), last - first}, length,
                   partial.from(s * a.rows), 1);
    }
  });
  for (Index i = 0; i < a.rows; ++i) {
    if (into == Into::kReplace) std::fill_n(out[i], length, 0);
    for (Index s = 0; s < segments; ++s) add_scaled<T>(out[i], 1, partial[s * a.rows + i], length);
  }
}

// A panel of the right side has this many rows and columns, which a nearby cache holds.
constexpr Index kPanelDepth = 128;
template <class T>
constexpr Index kPanelWidth = 512 / sizeof(T);

// The numbers in these times were measured on a Zen 3. Summing the lanes costs as much as 5 more
// vectors, and a sum along rows runs a tenth slower.
template <class T>
double cost_along_rows(Index length) {
  return 1.1 * (round_up(length, kLanes<T>) + 5.0 * kLanes<T>) / length;
}

template <class T>
double cost_if_transposed(Index rows, Index columns, Pairs pairs) {
  if (pairs == Pairs::kAll) return cost_of_dot_columns<T>(columns) + kTransposingCost / rows;
  return 1 + (kTileWidth<T> + kTileRows + 2 * kTransposingCost) / columns;
}

// A block of Columns has at most this many values of each row, and fills a quarter of a small
// second-level cache.
constexpr Index kBlockDepth = 512, kBlockBytes = 128 << 10;

Index block_depth(Index length) { return ceil_div(length, ceil_div(length, kBlockDepth)); }

template <class T>
Index block_width(Index depth) {
  return round_up(kBlockBytes / sizeof(T) / std::max<Index>(depth, 64), kTileWidth<T>);
}

// R rows of a with the rows of b from `begin` to `end`, over `depth` of b's values from `top` on.
template <int R, class T>
void dot_strip(Matrix<const T> a, const Columns<T>& b, Index top, Index depth, Index begin,
               Index end, Matrix<T> out, Into into) {
  combine_strip<R>(as_is(a, R), Rows<T>{b.tile(0).from(top), depth}, out, begin, end, into,
                   {.hop = b.length * kTileWidth<T>});
}

// dot_rows, with b turned into Columns a block at a time.
template <class T>
void dot_transposed(Rows<T> a, Rows<T> b, Index length, Matrix<T> out, int threads, Pairs pairs) {
  constexpr Index step = kTileWidth<T>;
  const bool upper = pairs == Pairs::kUpper;
  const Index most_depth = round_up(block_depth(length), kLanes<T>),
              most_width = block_width<T>(most_depth);
  const auto multiply = [&](Index top, Index bottom, Index begin, Index end) {
    Columns<T> block(std::min(most_width, end - begin), most_depth);
    for (Index left = begin; left < end; left += most_width) {
      const Index width = std::min(most_width, end - left);
      for (Index j = 0; j < length; j += most_depth) {
        block.length = std::min(most_depth, length - j);
        block.set({b.matrix.from(left, j), width});
        each_row_tile<kTileRows>(top, upper ? left + width : bottom, [&](Index i, auto rows) {
          const Index skipped = upper ? std::max<Index>(i - left, 0) / step * step : 0;
          dot_strip<rows()>(a.matrix.from(i, j), block, 0, block.length, skipped, width,
                            out.from(i, left), j ? Into::kAdd : Into::kReplace);
        });
      }
    }
  };

  threads = threads_for(double(a.count) * b.count * length, threads);
  if (a.count > b.count) {
    return parallel_ranges(a.count, threads,
                           [&](Index top, Index bottom) { multiply(top, bottom, 0, b.count); });
  }
  const auto edge = [&](Index thread) {
    const double share = double(thread) / threads, of_columns = upper ? std::sqrt(share) : share;
    return std::min(Index(std::round(of_columns * ceil_div(b.count, step))) * step, b.count);
  };
  parallel_ranges(threads, threads,
                  [&](Index begin, Index end) { multiply(0, a.count, edge(begin), edge(end)); });
}

}  // namespace

template <class T>
void Columns<T>::set(Rows<T> rows, int threads) {
  count = rows.count;
  threads = threads_for(2 * kTransposingCost * count * length, threads);
  parallel_ranges(ceil_div(count, kWidth), threads, [&](Index begin, Index end) {
    // In whole vectors, since a tile has room for them.
    for (Index first = begin * kWidth; first < std::min(end * kWidth, count); first += kLanes<T>) {
      const Matrix<const T> from = rows.matrix.from(first);
      T* const to = tile(first - first % kWidth).data + first % kWidth;
      to_lanes<T>(
          std::min<Index>(kLanes<T>, count - first), length,
          [=](int r, auto v) { return v(from[r]); },
          [=](Index j, Vec<T> column) { store(to + j * kWidth, column); });
    }
  });
}

template <class T>
void dot_columns(Rows<T> a, const Columns<T>& b, Matrix<T> out, int threads, Into into) {
  constexpr Index step = kTileWidth<T>;
  const Index depth = block_depth(b.length), width = block_width<T>(depth);
  const auto multiply = [&](Index top, Index bottom, Index begin, Index end) {
    for (Index j = 0; j < b.length; j += depth) {
      for (Index left = begin; left < end; left += width) {
        each_row_tile<kTileRows>(top, bottom, [&](Index i, auto rows) {
          dot_strip<rows()>(a.matrix.from(i, j), b, j, std::min(depth, b.length - j), left,
                            std::min(left + width, end), out.from(i), j ? Into::kAdd : into);
        });
      }
    }
  };

  threads = threads_for(double(a.count) * b.count * b.length, threads);
  if (a.count > b.count / 4) {
    return parallel_ranges(a.count, threads,
                           [&](Index top, Index bottom) { multiply(top, bottom, 0, b.count); });
  }
  parallel_ranges(ceil_div(b.count, step), threads, [&](Index begin, Index end) {
    multiply(0, a.count, begin * step, std::min(end * step, b.count));
  });
}

// A tile of one vector has too few sums to keep the multipliers busy.
template <class T>
double cost_of_dot_columns(Index columns) {
  const Index vectors = ceil_div(columns, kLanes<T>);
  return (vectors + (vectors % kTileVectors == 1) / 3.0) * kLanes<T> / columns;
}

template <class T>
double cost_of_dot_rows(Index rows, Index columns, Index length) {
  return std::min(cost_along_rows<T>(length), cost_if_transposed<T>(rows, columns, Pairs::kAll));
}

template <class T>
void dot_rows(Rows<T> a, Rows<T> b, Index length, Matrix<T> out, int threads, Pairs pairs) {
  if (a.count && b.count && length &&
      cost_if_transposed<T>(a.count, b.count, pairs) < cost_along_rows<T>(length)) {
    return dot_transposed(a, b, length, out, threads, pairs);
  }
  reduce_pairs(Product<T>{}, a, b, length, pairs, {out}, threads);
}

template <class T>
void combine_rows(Coefficients<T> a, Rows<T> b, Index length, Matrix<T> out, int threads,
                  Into into) {
  constexpr Index kDepth = kPanelDepth, kStep = kTileWidth<T>, kWidth = kPanelWidth<T>;
  const auto multiply = [&](Index top, Index bottom, Index left, Index right) {
    for (Index j = 0; j == 0 || j < b.count; j += kDepth) {
      const Rows<T> panel{b.matrix.from(j), std::min(kDepth, b.count - j)};
      for (Index begin = left; begin < right; begin += kWidth) {
        each_row_tile<kTileRows>(top, bottom, [&](Index i, auto rows) {
          combine_strip<rows()>(a.from(i, j), panel, out.from(i), begin,
                                std::min(begin + kWidth, right), j ? Into::kAdd : into);
        });
      }
    }
  };

  threads = threads_for(double(a.rows) * b.count * length, threads);
  if (b.count > 2 * kSegment && a.rows <= kSegment / 16) {
    combine_in_segments(a, b, length, out, threads, into);
  } else if (a.rows > length / 4) {
    constexpr Index kHeight = 96;
    parallel_ranges(a.rows, threads, [&](Index top, Index bottom) {
      for (; top < bottom; top += kHeight)
        multiply(top, std::min(top + kHeight, bottom), 0, length);
    });
  } else {
    parallel_ranges(ceil_div(length, kStep), threads, [&](Index begin, Index end) {
      multiply(0, a.rows, begin * kStep, std::min(end * kStep, length));
    });
  }
}

template <class T>
void combine_few_rows(Coefficients<T> a, Rows<T> b, Index length, Matrix<T> out, Into into) {
  each_row_tile<kTileRows>(0, a.rows, [&](Index i, auto rows) {
    combine_strip<rows()>(a.from(i, 0), b, out.from(i), 0, length, into);
  });
}

template <class T>
void combine_shifted_rows(Coefficients<T> a, Rows<T> b, Shifts shifts, Index length, Matrix<T> out,
                          Into into) {
  constexpr Index kWidth = 2 * kPanelWidth<T>;
  for (Index begin = 0; begin < length; begin += kWidth) {
    each_row_tile<kTileRows>(0, a.rows, [&](Index i, auto rows) {
      combine_strip<rows()>(a.from(i, 0), b, out.from(i), begin, std::min(begin + kWidth, length),
                            into, {.shifts = shifts});
    });
  }
}

void combine_paired_rows(Coefficients<float> a, Rows<float> b, Index length, Matrix<float> out,
                         Into into) {
  each_row_tile<kTileRows>(0, a.rows, [&](Index i, auto rows) {
    combine_strip<rows(), kVectorBytes == 64>(a.from(i, 0), b, out.from(i), 0, length, into);
  });
}

#define RAILKERN_INSTANTIATE(T)                                                      \
  template class Columns<T>;                                                         \
  template void dot_columns(Rows<T>, const Columns<T>&, Matrix<T>, int, Into);       \
  template double cost_of_dot_columns<T>(Index);                                     \
  template double cost_of_dot_rows<T>(Index, Index, Index);                          \
  template void dot_rows(Rows<T>, Rows<T>, Index, Matrix<T>, int, Pairs);            \
  template void combine_rows(Coefficients<T>, Rows<T>, Index, Matrix<T>, int, Into); \
  template void combine_few_rows(Coefficients<T>, Rows<T>, Index, Matrix<T>, Into);  \
  template void combine_shifted_rows(Coefficients<T>, Rows<T>, Shifts, Index, Matrix<T>, Into);
RAILKERN_INSTANTIATE(float)
RAILKERN_INSTANTIATE(double)

}  // namespace railkern
