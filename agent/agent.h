// The life of one instance: meet the others, run the workers, and learn how the job ended.
#pragma once

#include <string>

#include "protocol/messages.h"

namespace muster::agent {

// Returns how the job ended, once this instance's workers are gone. Throws if the instance cannot be set up.
protocol::Report runAgent(const protocol::AgentConfig& config, const std::string& token);

}  // namespace muster::agent
