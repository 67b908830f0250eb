// The side with fewer rows is centred whole. The other goes by in blocks that stay in cache.
#include "core/matmul.h"
#include "core/transpose.h"
#include "scaled_distance/sides.h"

namespace railkern {
namespace {

template <class T>
struct Route {
  explicit Route(DistanceShape shape)
      : a_goes_by(shape.rows >= shape.columns),
        few(std::min(shape.rows, shape.columns)),
        many(std::max(shape.rows, shape.columns)) {
    // Distances are symmetric, so either side can lie across the lanes. If a does, the result must
    // be transposed. Costs are in units of the product's multiply-adds, as measured on a Zen 3.
    constexpr double kStartingARow = 40 * kLanes<T>;
    const double turning = kTransposingCost / shape.features;
    const double if_whole = cost_of_dot_columns<T>(few) + kTransposingCost / many +
                            kStartingARow / few / shape.features + (a_goes_by ? 0 : turning);
    const double if_blocks =
        cost_of_dot_rows<T>(few, many, shape.features) + (a_goes_by ? turning : 0);
    whole_is_across = if_whole < if_blocks;

    // A product runs at full speed on any block if the whole side is cached too, and otherwise
    // needs a block that repays reading that side again.
    const Index fitting = (128 << 10) / sizeof(T) / (shape.features + few);
    const Index least = few < 24 ? 2 * kLanes<T> : few < 96 ? 48 : 96;
    tile_ = whole_is_across ? 6 : 2 * kLanes<T>;
    blocks = std::min(ceil_div(many, std::clamp<Index>(fitting, least, 384)), tiles());
  }

  Index edge(Index block) const { return std::min(tiles() * block / blocks * tile_, many); }
  Index block_size() const { return std::min(ceil_div(tiles(), blocks) * tile_, many); }

  const bool a_goes_by;
  const Index few, many;
  bool whole_is_across;
  Index blocks;

 private:
  Index tiles() const { return ceil_div(many, tile_); }

  Index tile_;  // rows of a block that the product takes at once
};

template <class T>
class Distances : public Sides<T> {
  using Base = Sides<T>;
  using Base::shape_, Base::in_, Base::origin_, Base::find_origin, Base::load, Base::pair_scales,
      Base::differences;
  using typename Base::Side, typename Base::V;

 public:
  using Base::Base;

  void run(Index item, T* out, int threads) {
    const Index columns = shape_.columns, features = shape_.features;
    const Route<T> route(shape_);
    const bool a_goes_by = route.a_goes_by, whole_is_across = route.whole_is_across;
    const bool a_is_across = whole_is_across != a_goes_by;
    const Index few = route.few, size = route.block_size();
    find_origin(item);
    Side whole(few, features);
    load(whole, item, !a_goes_by, 0, few, threads);
    Columns<T> packed(whole_is_across ? few : 0, features);
    if (whole_is_across) packed.set(whole.rows(), threads);

    const double work = work_of(shape_) / route.blocks;
    share_out(route.blocks, work, threads, [&](Index begin, Index end, int inner) {
      Side part(size, features);
      const Side &down = whole_is_across ? part : whole, &across = whole_is_across ? whole : part;
      const Side &a = a_goes_by ? part : whole, &b = a_goes_by ? whole : part;
      const Grid<T> dots(whole_is_across ? size : few, whole_is_across ? few : size);
      for (Index block = begin; block < end; ++block) {
        const Index first = route.edge(block);
        load(part, item, a_goes_by, first, route.edge(block + 1) - first, inner);
        if (whole_is_across) {
          dot_columns<T>(part.rows(), packed, dots, inner);
        } else {
          dot_rows<T>(whole.rows(), part.rows(), features, dots, inner);
        }
        const Matrix<T> tile{out + (item * shape_.rows + a.first) * columns + b.first, columns};
        finish(down, across, dots, a_is_across ? dots : tile);
        if (a_is_across) transpose_matrix<T>({dots, b.count}, a.count, tile);
        if (in_.pair_scale.data) divide_by_pair_scales(item, a, b, tile);
      }
    });
  }

 private:
  // A distance this far below its bulk is recomputed from the difference itself.
  static constexpr T kCancelled = 1.0 / 256;

  // From dot products to distances, which may take their place.
  __attribute__((noinline)) void finish(const Side& down, const Side& across, Matrix<const T> dots,
                                        Matrix<T> out) const {
    for (Index r = 0; r < down.count; ++r) {
      const auto difference = differences(down, r, across);
      V margin{};
      each_vector<T>(across.count, [&, from = dots[r], to = out[r]](auto v) {
        const Difference<V> d = difference(v, v(from));
        margin = min(v.masked(d.square() - kCancelled * d.bulk()), margin);
        v.set(to, d.square());
      });
      if (any_lane(margin < 0)) mend(down, r, across, out[r]);
    }
  }

  __attribute__((noinline)) void mend(const Side& a, Index r, const Side& b, T* distances) const {
    const auto difference = differences(a, r, b);
    each_vector<T>(b.count, [&](auto v) {
      const auto is_cancelled = v(distances) < kCancelled * difference(v).bulk();
      for (Index j = v.at; any_lane(is_cancelled) && j < v.at + v.count; ++j) {
        if (!is_cancelled[j - v.at]) continue;
        distances[j] = direct_square(a.gain[r], a.basis.rows[r], b.gain[j], b.basis.rows[j]);
      }
    });
  }

  void divide_by_pair_scales(Index item, const Side& a, const Side& b, Matrix<T> tile) const {
    for (Index r = 0; r < a.count; ++r) {
      const T* scale = pair_scales(item, a.first + r) + b.first;
      each_vector<T>(b.count, [=](auto v) { v.set(tile[r], v(tile[r]) / (v(scale) * v(scale))); });
    }
  }

  T direct_square(T a, const T* z, T b, const T* y) const {
    const T* origin = origin_;
    return sum<T>(shape_.features, [=](auto v) {
      const V gap = a * (v(z) - v(y)) + (a - b) * (v(y) + v(origin));
      return gap * gap;
    });
  }
};

}  // namespace

template <class T>
void scaled_distance(DistanceShape shape, DistanceInputs<const T> in, T* out, int threads) {
  if (shape.rows > 0 && shape.columns > 0) each_item<Distances<T>>(shape, in, threads, out);
}

template void scaled_distance(DistanceShape, DistanceInputs<const float>, float*, int);
template void scaled_distance(DistanceShape, DistanceInputs<const double>, double*, int);

}  // namespace railkern
