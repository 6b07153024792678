// A source's requirements.txt. It goes into a virtual environment that lies over the image's Python, which works as any
// user and on a read-only root, and in local mode leaves the user's own packages alone.
#pragma once

#include "agent/supervisor/process.h"

namespace muster::agent {

// The command that makes `folder` and installs into it. Throws std::runtime_error if there is no Python.
Command installRequirements(const std::filesystem::path& code, const std::filesystem::path& folder,
                            const Environment& environment);

void useRequirements(const std::filesystem::path& folder, Environment& environment);

}  // namespace muster::agent
