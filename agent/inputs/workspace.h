// The folders that workers write to.
#pragma once

#include "protocol/messages.h"

namespace muster::agent {

// Makes model/, output/data/ and checkpoints/ under the root, as links into the output folder if there is one.
// Throws std::runtime_error if they cannot be written to, so that a job does not learn this after training.
void prepareWorkspace(const protocol::AgentConfig& config);

}  // namespace muster::agent
