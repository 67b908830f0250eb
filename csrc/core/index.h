#pragma once

#include <cstdint>

namespace railkern {

using Index = std::int64_t;

constexpr Index ceil_div(Index n, Index step) { return (n + step - 1) / step; }
constexpr Index round_up(Index n, Index step) { return ceil_div(n, step) * step; }

}  // namespace railkern
