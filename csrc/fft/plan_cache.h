#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "core/index.h"

namespace railkern {

// Plan(length), from among the few that this thread used last if it is there. A cache for each
// thread needs no lock, which a fork could leave held.
template <class Plan>
std::shared_ptr<const Plan> cached_plan(Index length) {
  constexpr std::size_t kKept = 8;
  thread_local std::vector<std::pair<Index, std::shared_ptr<const Plan>>> recent;
  auto found = std::ranges::find_if(recent, [=](auto& entry) { return entry.first == length; });
  if (found == recent.end()) {
    auto plan = std::make_shared<const Plan>(length);
    if (recent.size() == kKept) recent.pop_back();
    found = recent.emplace(recent.end(), length, std::move(plan));
  }
  std::rotate(recent.begin(), found, found + 1);
  return recent.front().second;
}

}  // namespace railkern
