// The launchers' variables that more than Launch reads.
#pragma once

#include <optional>

namespace muster::dist {

std::optional<int> launcherLocalRank();

}  // namespace muster::dist
