// Work that one rank of the world does alone, or before the others.
#pragma once

#include <functional>
#include <optional>
#include <type_traits>
#include <utility>

namespace muster::dist {

namespace detail {
void runOnOneRank(const std::function<void()>& action, int rank, bool withBarrier);
}

// Wraps `function` so that only `rank` runs it. Its result, if it has one, is empty on the others. With the barrier all
// ranks wait for it, and all throw if it does.
template <typename Function>
auto oneRankOnly(Function function, int rank = 0, bool withBarrier = false) {
  return [function = std::move(function), rank, withBarrier]<typename... Arguments>(Arguments&&... arguments) mutable {
    const auto call = [&] { return std::invoke(function, std::forward<Arguments>(arguments)...); };
    if constexpr (std::is_void_v<decltype(call())>) {
      detail::runOnOneRank(call, rank, withBarrier);
    } else {
      std::optional<decltype(call())> result;
      detail::runOnOneRank([&] { result.emplace(call()); }, rank, withBarrier);
      return result;
    }
  };
}

// `rank` runs `body`, and then the others do. With `local` that is a local rank, so one process of each node goes
// first. If `body` throws there, all ranks throw and the others do not run it.
void oneRankFirst(const std::function<void()>& body, int rank = 0, bool local = false);

}  // namespace muster::dist
