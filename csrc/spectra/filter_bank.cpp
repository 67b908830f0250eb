// A long convolution of many channels, by overlap-save. Short overlapping blocks go through the FFT
// one in each lane, and at each frequency the filters are then a matrix product across the blocks.
// A complex product takes three real ones:
//   (a + ib)(c + id) = a (c + d) - (a + b) d + i (a (c + d) + (b - a) c)
#include "core/lanes.h"
#include "core/matmul.h"
#include "fft/lane_fft.h"
#include "fft/plan_cache.h"
#include "kernels.h"

namespace railkern {
namespace {

constexpr int kPlanesPerBin = 3;

template <class T>
class OverlapSave {
 public:
  using V = Vec<T>;
  using Z = Complex<V>;

  explicit OverlapSave(FilterBank shape)
      : shape_(shape),
        size_(cheapest_size(shape)),
        bins_(size_ / 2 + 1),
        hop_(size_ - shape.taps + 1),
        in_a_window_(ceil_div(shape.y_length(), hop_)),
        fft_(cached_plan<RealLaneFft<T>>(size_)),
        filters_(kPlanesPerBin * bins_, shape.outputs * shape.inputs) {}

  static double cost(FilterBank shape) { return cost_of(shape, cheapest_size(shape)); }

  void run(const T* x, const T* weight, T* y, int threads) const {
    threads = threads_for(cost_of(shape_, size_), threads);
    const Index filters = shape_.outputs * shape_.inputs, blocks = shape_.batch * in_a_window_;
    parallel_ranges(ceil_div(filters, kLanes<T>), threads, [&](Index begin, Index end) {
      const Scratch scratch(size_);
      for (Index first = begin * kLanes<T>; first < end * kLanes<T>; first += kLanes<T>) {
        transform_filters(weight, first, std::min<Index>(kLanes<T>, filters - first), scratch);
      }
    });
    parallel_ranges(ceil_div(blocks, kGroup), threads, [&](Index begin, Index end) {
      const Scratch scratch(size_);
      const Buffer<T> in(kPlanesPerBin * bins_ * plane(shape_.inputs)),
          out(kPlanesPerBin * bins_ * plane(shape_.outputs));
      for (Index first = begin * kGroup; first < end * kGroup; first += kGroup) {
        const Index count = std::min(kGroup, blocks - first);
        for (Index at = 0; at < count; at += kLanes<T>) {
          transform_blocks(x, lanes_from(first + at, blocks), in + at, scratch);
        }
        for (Index p = 0; p < kPlanesPerBin * bins_; ++p) {
          combine_few_rows<T>({filters_[p], shape_.outputs, shape_.inputs, 1},
                              {{in + p * plane(shape_.inputs), kGroup}, shape_.inputs},
                              round_up(count, kLanes<T>),
                              {out + p * plane(shape_.outputs), kGroup});
        }
        for (Index at = 0; at < count; at += kLanes<T>) {
          restore_blocks(out + at, lanes_from(first + at, blocks), y, scratch);
        }
      }
    });
  }

 private:
  static constexpr Index kGroup =
      kRegisters / 8 * kLanes<T>;  // blocks, as wide as a product's tile

  struct Scratch {
    explicit Scratch(Index size) : samples(size), spectrum(size / 2 + 1), rows(kLanes<T>, size) {}
    Buffer<V> samples;
    Buffer<Z> spectrum;
    Grid<T> rows;
  };

  // The block in each lane.
  struct Lanes {
    Index count, window[kLanes<T>], start[kLanes<T>];
  };

  // In multiply-adds. On a Zen 3, a transform with its copies costs about 40 for each sample, and
  // three times that for a filter, whose planes leave the cache.
  static double cost_of(FilterBank s, Index size) {
    const double blocks = round_up(s.batch * ceil_div(s.y_length(), size - s.taps + 1), kLanes<T>);
    const double filters = s.inputs * s.outputs,
                 products = kPlanesPerBin * (size / 2 + 1) * filters;
    return blocks * products + 40.0 * size * (blocks * (s.inputs + s.outputs) + 3 * filters);
  }

  static Index cheapest_size(FilterBank shape) {
    const Index least = std::bit_ceil<std::size_t>(std::max<Index>(shape.taps + 1, 16));
    const Index sizes[] = {least, 3 * least / 2, 2 * least, 3 * least, 4 * least, 8 * least};
    return std::ranges::min(sizes, {}, [=](Index size) { return cost_of(shape, size); });
  }

  // Values in a plane of so many channels. An odd count spreads the planes over the cache.
  static Index plane(Index channels) { return (channels | 1) * kGroup; }

  Lanes lanes_from(Index first, Index blocks) const {
    Lanes lanes{std::min<Index>(kLanes<T>, blocks - first), {}, {}};
    for (Index r = 0; r < lanes.count; ++r) {
      lanes.window[r] = (first + r) / in_a_window_;
      lanes.start[r] = (first + r) % in_a_window_ * hop_;
    }
    return lanes;
  }

  void transform_filters(const T* weight, Index first, Index count, const Scratch& scratch) const {
    const Matrix<const T> taps{weight + first * shape_.taps, shape_.taps};
    V* const samples = scratch.samples;
    const T unit = T(1) / size_;
    to_lanes<T>(
        count, shape_.taps, [=](int r, auto v) { return v(taps[r]); },
        [=](Index t, V v) { samples[t] = unit * v; });
    std::fill(samples + shape_.taps, samples + size_, V{});
    fft_->forward(samples, scratch.spectrum);
    for (Index k = 0; k < bins_; ++k) {
      const V a = scratch.spectrum[k].re, b = -scratch.spectrum[k].im;  // conjugated: a correlation
      store(filters_[3 * k] + first, a);
      store(filters_[3 * k + 1] + first, b - a);
      store(filters_[3 * k + 2] + first, a + b);
    }
  }

  void transform_blocks(const T* x, const Lanes& lanes, T* planes, const Scratch& scratch) const {
    const Index length = shape_.length, stride = plane(shape_.inputs);
    V* const samples = scratch.samples;
    for (Index c = 0; c < shape_.inputs; ++c, planes += kGroup) {
      const T* rows[kLanes<T>];
      for (Index r = 0; r < lanes.count; ++r) {
        rows[r] = x + (lanes.window[r] * shape_.inputs + c) * length + lanes.start[r];
        prefetch(rows[r], 2 * length * sizeof(T));
        const Index left = length - lanes.start[r];
        if (left >= size_) continue;
        std::fill(std::copy_n(rows[r], left, scratch.rows[r]), scratch.rows[r] + size_, 0);
        rows[r] = scratch.rows[r];
      }
      to_lanes<T>(
          lanes.count, size_, [&](int r, auto v) { return v(rows[r]); },
          [=](Index t, V v) { samples[t] = v; });
      fft_->forward(samples, scratch.spectrum);
      for (Index k = 0; k < bins_; ++k) {
        const Z z = scratch.spectrum[k];
        store(planes + 3 * k * stride, z.re + z.im);
        store(planes + (3 * k + 1) * stride, z.re);
        store(planes + (3 * k + 2) * stride, z.im);
      }
    }
  }

  void restore_blocks(const T* planes, const Lanes& lanes, T* y, const Scratch& scratch) const {
    const Index length = shape_.y_length(), stride = plane(shape_.outputs);
    V* const samples = scratch.samples;
    for (Index o = 0; o < shape_.outputs; ++o, planes += kGroup) {
      for (Index k = 0; k < bins_; ++k) {
        const V shared = load(planes + 3 * k * stride);
        scratch.spectrum[k] = {shared - load(planes + (3 * k + 2) * stride),
                               shared + load(planes + (3 * k + 1) * stride)};
      }
      fft_->inverse(scratch.spectrum, samples);
      from_lanes<T>(scratch.rows, lanes.count, hop_, [=](Index t) { return samples[t]; });
      for (Index r = 0; r < lanes.count; ++r) {
        T* const to = y + (lanes.window[r] * shape_.outputs + o) * length + lanes.start[r];
        prefetch(to, 2 * length * sizeof(T));
        std::copy_n(scratch.rows[r], std::min(hop_, length - lanes.start[r]), to);
      }
    }
  }

  const FilterBank shape_;
  const Index size_, bins_, hop_, in_a_window_;
  const std::shared_ptr<const RealLaneFft<T>> fft_;
  const Grid<T> filters_;  // each plane's matrix
};

// For so few windows or taps that transforming would cost more than it saves.
template <class T>
void filter_directly(FilterBank s, const T* x, const T* weight, T* y, int threads) {
  constexpr Index kRun = 16 * kLanes<T>;
  const Index length = s.y_length(), runs = ceil_div(length, kRun);
  parallel_ranges(s.batch * runs, threads, [&](Index begin, Index end) {
    for (Index task = begin; task < end; ++task) {
      const Index b = task / runs, start = task % runs * kRun;
      combine_shifted_rows<T>({weight, s.outputs, s.inputs * s.taps, s.taps},
                              {{x + b * s.inputs * s.length + start, s.length}, s.inputs},
                              {s.taps, 1, 1}, std::min(kRun, length - start),
                              {y + b * s.outputs * length + start, length}, Into::kReplace);
    }
  });
}

}  // namespace

template <class T>
void filter_bank(FilterBank shape, const T* x, const T* weight, T* y, int threads) {
  const double direct =
      double(shape.batch) * shape.y_length() * shape.outputs * shape.inputs * shape.taps;
  if (direct < OverlapSave<T>::cost(shape)) {
    return filter_directly(shape, x, weight, y, threads_for(direct, threads));
  }
  OverlapSave<T>(shape).run(x, weight, y, threads);
}

template void filter_bank(FilterBank, const float*, const float*, float*, int);
template void filter_bank(FilterBank, const double*, const double*, double*, int);

}  // namespace railkern
