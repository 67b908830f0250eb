#include "fft/lane_fft.h"

#include "fft/butterflies.h"
#include "fft/rader.h"

namespace railkern {
namespace {

// Calls body(radix) for each of the odd part of `length`, with the largest prime last.
void each_odd_radix(Index length, auto body) {
  length >>= std::countr_zero(std::uint64_t(length));
  for (; kRegisters == 32 && length % 9 == 0; length /= 9) body(9);
  for (Index radix = 3; radix * radix <= length; radix += 2) {
    for (; length % radix == 0; length /= radix) body(int(radix));
  }
  if (length > 1) body(int(length));
}

// Cycles for each vector, like all the costs here. They were fitted to timings of 25 lengths from
// 32 to 4096, on a Zen 3.
double direct_cost(int radix) { return radix <= 9 ? 0.75 * std::log2(radix) : 6 + 0.28 * radix; }

double rader_cost(int prime) {
  const Index padded = convolution_length(prime - 1);
  return 11 + (2 * lane_cost(padded) + 1) * padded / prime;
}

// It never pays for a prime below 64.
bool takes_rader(int radix) {
  return radix > kLargestRadix || (radix > 64 && rader_cost(radix) < direct_cost(radix));
}

template <class T>
RAILKERN_INLINE void with_odd_radix(const Pass<T>& pass, auto body) {
  switch (pass.radix) {
    case 3:
      return body(Fixed<3>{});
    case 5:
      return body(Fixed<5>{});
    case 7:
      return body(Fixed<7>{});
  }
  if constexpr (kRegisters == 32) {
    if (pass.radix == 9) return body(Fixed<9>{});
  }
  pass.rader ? body(LargePrime<T>{*pass.rader}) : body(pass.radix);
}

template <class T>
RAILKERN_INLINE void with_radix(const Pass<T>& pass, auto body) {
  if (pass.radix == 4) return body(Fixed<4>{});
  if (pass.radix == 2) return body(Fixed<2>{});
  if (pass.radix == 8) return body(Fixed<8>{});
  with_odd_radix(pass, body);
}

template <bool Inverse, class T, class Radix, class Z>
__attribute__((noinline, flatten)) void sweep(Radix radix, const Pass<T>& pass, Z* __restrict data,
                                              Index blocks) {
  const Index span = pass.span;
  const Complex<T>*const roots = pass.roots.data(), *const twiddles = pass.twiddles.data();
  const auto step = [&](Z* at, auto twiddle) {
    Room<Z, Radix> room(radix);
    Z* const z = room;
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

// A split-radix pass: the even bins stay real, and bins 4 k + 1 branch off.
template <class T, class V, class Z>
void split_forward(const Pass<T>& pass, V* __restrict x, Z* __restrict branch) {
  const Index span = pass.span;
  for (Index i = 0; i < span; ++i) {
    const V a = x[i], b = x[i + span], c = x[i + 2 * span], d = x[i + 3 * span];
    x[i] = a + c;
    x[i + span] = b + d;
    branch[i] = Z{a - c, d - b} * pass.twiddles[i];
  }
}

template <class T, class V, class Z>
void split_inverse(const Pass<T>& pass, const Z* __restrict branch, V* __restrict x) {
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

template <class T, class Radix, class V, class Z>
__attribute__((noinline, flatten)) void odd_forward(Radix radix, const Pass<T>& pass,
                                                    V* __restrict x, Z* __restrict branches) {
  const Index span = pass.span;
  for (Index i = 0; i < span; ++i) {
    const Complex<T>* twiddles = &pass.twiddles[i * (radix / 2)];
    x[i] = odd_real_dft<V>(
        radix, pass.roots.data(), [&](int j) { return x[i + j * span]; },
        [&](int q, Z z) { branches[(q - 1) * span + i] = z * twiddles[q - 1]; });
  }
}

template <class T, class Radix, class V, class Z>
__attribute__((noinline, flatten)) void odd_inverse(Radix radix, const Pass<T>& pass,
                                                    const Z* __restrict branches, V* __restrict x) {
  const Index span = pass.span;
  for (Index i = 0; i < span; ++i) {
    Room<Z, Radix> room(radix);
    Z* const folded = room;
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

}  // namespace

double lane_cost(Index length) {
  double cost = 2.5 + 0.55 * std::countr_zero(std::uint64_t(length));
  each_odd_radix(length, [&](int radix) {
    cost += takes_rader(radix) ? rader_cost(radix) : direct_cost(radix);
  });
  return cost;
}

Index next_smooth(Index length) {
  for (;; ++length) {
    Index rest = length >> std::countr_zero(std::uint64_t(length));
    for (const int factor : {3, 5, 7}) {
      while (rest % factor == 0) rest /= factor;
    }
    if (rest == 1) return length;
  }
}

template <class T>
Pass<T>::Pass(int radix, Index span, int outputs) : radix(radix), span(span) {
  if (takes_rader(radix)) {
    rader = std::make_shared<const Rader<T>>(radix);
  } else {
    roots = odd_radix_roots<T>(radix);
  }
  for (Index i = 0; i < span; ++i) {
    for (int q = 1; q <= outputs; ++q) twiddles.push_back(root_of_unity<T>(i * q, radix * span));
  }
}

template <class T>
ComplexLaneFft<T>::ComplexLaneFft(Index length) {
  std::vector<int> radices;
  each_odd_radix(length, [&](int radix) { radices.push_back(radix); });
  const int most = kRegisters == 32 ? 3 : 2;
  for (int twos = std::countr_zero(std::uint64_t(length)); twos > 0;) {
    const int bits = twos == 4 ? 2 : std::min(twos, most);
    radices.push_back(1 << bits);
    twos -= bits;
  }
  // Last, a large prime finds its values side by side, and needs no twiddles.
  std::ranges::stable_partition(radices, [](int radix) { return !takes_rader(radix); });
  for (int radix : radices) passes_.emplace_back(radix, length /= radix, radix - 1);
}

template <class T>
void ComplexLaneFft<T>::forward(Z* data, Index blocks) const {
  run<false>(data, blocks, 0);
}

template <class T>
void ComplexLaneFft<T>::inverse(Z* data, Index blocks) const {
  run<true>(data, blocks, 0);
}

template <class T>
Index ComplexLaneFft<T>::frequency_at(Index position) const {
  Index frequency = 0, step = 1;
  for (const Pass<T>& pass : passes_) {
    frequency += position / pass.span * step;
    position %= pass.span;
    step *= pass.radix;
  }
  return frequency;
}

// Depth first, so that each block goes through all its passes while it is in cache.
template <class T>
template <bool Inverse>
void ComplexLaneFft<T>::run(Z* data, Index blocks, std::size_t depth) const {
  if (depth == passes_.size()) return;
  const Pass<T>& pass = passes_[depth];
  const Index size = pass.radix * pass.span, group = std::max<Index>(1, 16384 / sizeof(Z) / size);
  for (Index block = 0; block < blocks; block += group) {
    const Index count = std::min(group, blocks - block);
    Z* const first = data + block * size;
    if (Inverse) run<Inverse>(first, count * pass.radix, depth + 1);
    with_radix(pass, [&](auto radix) { sweep<Inverse>(radix, pass, first, count); });
    if (!Inverse) run<Inverse>(first, count * pass.radix, depth + 1);
  }
}

template <class T>
RealLaneFft<T>::RealLaneFft(Index length) : slots_(length / 2 + 1), even_(length % 2 == 0) {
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
  each_odd_radix(rest, [&](int radix) { add_link(radix, radix / 2, radix); });
  slots_[0] = {0, 1};
  if (even_) slots_.back() = {1, 1};
}

template <class T>
void RealLaneFft<T>::forward(V* x, Z* spectrum) const {
  for (const Link& link : links_) {
    Z* const branches = spectrum + link.position;
    if (link.pass.radix == 4) {
      split_forward(link.pass, x, branches);
    } else {
      with_odd_radix(link.pass, [&](auto r) { odd_forward(r, link.pass, x, branches); });
    }
    link.branch.forward(branches, link.branches());
  }
  spectrum[0] = {even_ ? x[0] + x[1] : x[0], V{}};
  if (even_) spectrum[1] = {x[0] - x[1], V{}};
}

template <class T>
void RealLaneFft<T>::inverse(Z* spectrum, V* x) const {
  x[0] = even_ ? spectrum[0].re + spectrum[1].re : spectrum[0].re;
  if (even_) x[1] = spectrum[0].re - spectrum[1].re;
  for (auto link = links_.rbegin(); link != links_.rend(); ++link) {
    Z* const branches = spectrum + link->position;
    link->branch.inverse(branches, link->branches());
    if (link->pass.radix == 4) {
      split_inverse(link->pass, branches, x);
    } else {
      with_odd_radix(link->pass, [&](auto r) { odd_inverse(r, link->pass, branches, x); });
    }
  }
}

template class ComplexLaneFft<float>;
template class ComplexLaneFft<double>;
template class RealLaneFft<float>;
template class RealLaneFft<double>;

}  // namespace railkern
