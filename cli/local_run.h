// `muster run --local`: the real agents as processes of this machine, with this program in the operator's place.
#pragma once

#include <filesystem>
#include <vector>

#include "cli/manifests.h"
#include "operator/controller/settings.h"

namespace muster::cli {

// Checks all the jobs, then runs them in order, each in a folder of its name under `directory`. True if all succeed.
bool runLocally(const std::vector<Manifest>& manifests, const controller::Settings& settings,
                const std::filesystem::path& directory);

}  // namespace muster::cli
