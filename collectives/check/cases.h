// Every collective against known results, for any world size and backend.
#pragma once

#include <span>

namespace muster::dist {

struct Case {
  const char* name;
  void (*run)();  // All ranks call it. Throws on a wrong result.
};

std::span<const Case> cases();

}  // namespace muster::dist
