// Mixed-radix FFTs that run an independent transform in each SIMD lane, so that no lane's
// rounding error or NaN can reach another. Spectra stay in the order that the passes leave them,
// and inverses are not normalised.
#pragma once

#include <vector>

#include "fft/butterflies.h"

namespace railkern {

// The radices of the odd part of `length`, leaving out any prime past kLargestRadix.
inline std::vector<int> odd_radices(Index length) {
  std::vector<int> radices;
  for (; kRegisters == 32 && length % 9 == 0; length /= 9) radices.push_back(9);
  for (int radix = 3; radix <= kLargestRadix; radix += 2) {
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  }
  return radices;
}

// One pass splits a transform into `radix` transforms of length `span`.
template <class T>
struct Pass {
  int radix;
  Index span;
  std::vector<Complex<T>> roots, twiddles;

  // `outputs` of each butterfly are twiddled, from output 1 on.
  Pass(int radix, Index span, int outputs)
      : radix(radix), span(span), roots(odd_radix_roots<T>(radix)) {
    for (Index i = 0; i < span; ++i) {
      for (int q = 1; q <= outputs; ++q) twiddles.push_back(root_of_unity<T>(i * q, radix * span));
    }
  }
};

template <class T>
class ComplexLaneFft {
 public:
  using Z = Complex<Vec<T>>;

  explicit ComplexLaneFft(Index length) {
    std::vector<int> radices = odd_radices(length);
    const int most = kRegisters == 32 ? 3 : 2;
    for (int twos = std::countr_zero(std::uint64_t(length)); twos > 0;) {
      const int bits = twos == 4 ? 2 : std::min(twos, most);
      radices.push_back(1 << bits);
      twos -= bits;
    }
    for (int radix : radices) passes_.emplace_back(radix, length /= radix, radix - 1);
  }

  // In place, on `blocks` transforms that lie one after another.
  void forward(Z* data, Index blocks) const { run<false>(data, blocks, 0); }
  void inverse(Z* data, Index blocks) const { run<true>(data, blocks, 0); }

  Index frequency_at(Index position) const {
    Index frequency = 0, step = 1;
    for (const Pass<T>& pass : passes_) {
      frequency += position / pass.span * step;
      position %= pass.span;
      step *= pass.radix;
    }
    return frequency;
  }

 private:
  // Depth first, so that each block goes through all its passes while it is in cache.
  template <bool Inverse>
  void run(Z* data, Index blocks, std::size_t depth) const {
    if (depth == passes_.size()) return;
    const Pass<T>& pass = passes_[depth];
    const Index size = pass.radix * pass.span, group = std::max<Index>(1, 16384 / sizeof(Z) / size);
    for (Index block = 0; block < blocks; block += group) {
      const Index count = std::min(group, blocks - block);
      Z* const first = data + block * size;
      if (Inverse) run<Inverse>(first, count * pass.radix, depth + 1);
      with_radix(pass.radix, [&](auto radix) { sweep<Inverse>(radix, pass, first, count); });
      if (!Inverse) run<Inverse>(first, count * pass.radix, depth + 1);
    }
  }

  template <bool Inverse, class Radix>
  __attribute__((noinline, flatten)) static void sweep(Radix radix, const Pass<T>& pass,
                                                       Z* __restrict data, Index blocks) {
    const Index span = pass.span;
    const Complex<T>*const roots = pass.roots.data(), *const twiddles = pass.twiddles.data();
    const auto step = [&](Z* at, auto twiddle) {
      Z z[kCapacity<Radix>];
      z[0] = Inverse ? at[0].swapped() : at[0];
      repeat(radix, 1, radix,
             [&](int j) { z[j] = Inverse ? twiddle(at[j * span].swapped(), j) : at[j * span]; });
      butterfly(radix, roots, z);
      at[0] = Inverse ? z[0].swapped() : z[0];
      repeat(radix, 1, radix,
             [&](int j) { at[j * span] = Inverse ? z[j].swapped() : twiddle(z[j], j); });
    };
    for (; blocks > 0; --blocks, data += radix * span) {
      step(data, [](Z z, int) { return z; });
      for (Index i = 1; i < span; ++i) {
        step(data + i, [&](Z z, int j) { return z * twiddles[i * (radix - 1) + j - 1]; });
      }
    }
  }

  std::vector<Pass<T>> passes_;
};

// A pass over real data leaves one shorter real sequence, and complex ones whose conjugates need
// not be computed. So a real transform is a chain of such passes, each with a complex branch.
template <class T>
class RealLaneFft {
 public:
  using V = Vec<T>;
  using Z = Complex<V>;

  // Where a bin is kept, and the sign to put on its imaginary part there.
  struct Slot {
    std::uint32_t position;
    float sign;
  };

  explicit RealLaneFft(Index length) : slots_(length / 2 + 1), even_(length % 2 == 0) {
    Index rest = length, position = even_ ? 2 : 1;
    const auto add_link = [&](int radix, int branches, int shrink) {
      const Index span = rest / radix, step = length / rest;
      const Link& link =
          links_.emplace_back(Link{{radix, span, branches}, ComplexLaneFft<T>(span), position});
      for (Index i = 0; i < branches * span; ++i, ++position) {
        const Index bin = step * (i / span + 1 + radix * link.branch.frequency_at(i % span));
        slots_[std::min(bin, length - bin)] = {std::uint32_t(position),
                                               2 * bin > length ? -1.f : 1.f};
      }
      rest /= shrink;
    };
    while (rest % 4 == 0) add_link(4, 1, 2);
    for (int radix : odd_radices(rest)) add_link(radix, radix / 2, radix);
    slots_[0] = {0, 1};
    if (even_) slots_.back() = {1, 1};
  }

  const Slot* slots() const { return slots_.data(); }

  // `length` samples, which it overwrites, to length / 2 + 1 bins.
  void forward(V* x, Z* spectrum) const {
    for (const Link& link : links_) {
      Z* const branches = spectrum + link.position;
      if (link.pass.radix == 4) {
        split_forward(link.pass, x, branches);
      } else {
        with_odd_radix(link.pass.radix, [&](auto r) { odd_forward(r, link.pass, x, branches); });
      }
      link.branch.forward(branches, link.branches());
    }
    spectrum[0] = {even_ ? x[0] + x[1] : x[0], V{}};
    if (even_) spectrum[1] = {x[0] - x[1], V{}};
  }

  // Overwrites the spectrum.
  void inverse(Z* spectrum, V* x) const {
    x[0] = even_ ? spectrum[0].re + spectrum[1].re : spectrum[0].re;
    if (even_) x[1] = spectrum[0].re - spectrum[1].re;
    for (auto link = links_.rbegin(); link != links_.rend(); ++link) {
      Z* const branches = spectrum + link->position;
      link->branch.inverse(branches, link->branches());
      if (link->pass.radix == 4) {
        split_inverse(link->pass, branches, x);
      } else {
        with_odd_radix(link->pass.radix, [&](auto r) { odd_inverse(r, link->pass, branches, x); });
      }
    }
  }

 private:
  struct Link {
    Pass<T> pass;
    ComplexLaneFft<T> branch;
    Index position;
    Index branches() const { return (pass.radix - 1) / 2; }
  };

  // A split-radix pass: the even bins stay real, and bins 4 k + 1 branch off.
  static void split_forward(const Pass<T>& pass, V* __restrict x, Z* __restrict branch) {
    const Index span = pass.span;
    for (Index i = 0; i < span; ++i) {
      const V a = x[i], b = x[i + span], c = x[i + 2 * span], d = x[i + 3 * span];
      x[i] = a + c;
      x[i + span] = b + d;
      branch[i] = Z{a - c, d - b} * pass.twiddles[i];
    }
  }

  static void split_inverse(const Pass<T>& pass, const Z* __restrict branch, V* __restrict x) {
    const Index span = pass.span;
    for (Index i = 0; i < span; ++i) {
      const Z z = branch[i].times_conjugate(pass.twiddles[i]);
      const V a = x[i], b = x[i + span];
      x[i] = a + 2 * z.re;
      x[i + span] = b - 2 * z.im;
      x[i + 2 * span] = a - 2 * z.re;
      x[i + 3 * span] = b + 2 * z.im;
    }
  }

  template <class Radix>
  __attribute__((noinline, flatten)) static void odd_forward(Radix radix, const Pass<T>& pass,
                                                             V* __restrict x,
                                                             Z* __restrict branches) {
    const Index span = pass.span;
    for (Index i = 0; i < span; ++i) {
      const Complex<T>* twiddles = &pass.twiddles[i * (radix / 2)];
      x[i] = odd_real_dft<V>(
          radix, pass.roots.data(), [&](int j) { return x[i + j * span]; },
          [&](int q, Z z) { branches[(q - 1) * span + i] = z * twiddles[q - 1]; });
    }
  }

  template <class Radix>
  __attribute__((noinline, flatten)) static void odd_inverse(Radix radix, const Pass<T>& pass,
                                                             const Z* __restrict branches,
                                                             V* __restrict x) {
    const Index span = pass.span;
    for (Index i = 0; i < span; ++i) {
      Z folded[kCapacity<Radix> / 2];
      folded[0] = {V{}, V{}};
      repeat(radix, 0, radix / 2, [&](int q) {
        const Z z = branches[q * span + i].times_conjugate(pass.twiddles[i * (radix / 2) + q]);
        folded[q] = z + z;
      });
      x[i] = odd_sums(radix, pass.roots.data(), x[i], folded, [&](int j, Z sums) {
        x[i + j * span] = sums.re + sums.im;
        x[i + (radix - j) * span] = sums.re - sums.im;
      });
    }
  }

  std::vector<Link> links_;
  std::vector<Slot> slots_;
  bool even_;
};

}  // namespace railkern
