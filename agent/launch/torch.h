// The commands that start the built-in trainer's workers, with the variables that torchrun would set.
#pragma once

#include <vector>

#include "agent/supervisor/process.h"
#include "protocol/messages.h"

namespace muster::agent {

// `--name value` for each, in the order of their names. Text goes as it is and other values as JSON; a path under
// /opt/ml moves to `root`.
std::vector<std::string> trainerArguments(const Json& hyperparameters, const std::string& root);

// One for each process slot. Throws std::runtime_error if CUDA_VISIBLE_DEVICES leaves a worker without a GPU.
std::vector<Command> workerCommands(const protocol::AgentConfig& config, const std::string& trainer,
                                    const protocol::Endpoint& store, Environment environment, int64_t cpus);

}  // namespace muster::agent
