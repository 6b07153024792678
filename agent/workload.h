// What an agent runs on its node: a TrainingJob's instance, or the program of `muster-agent run`.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "agent/supervisor/supervisor.h"
#include "protocol/messages.h"

namespace muster::agent {

// Work before or after training. Steps run one at a time, and the first that fails ends the job.
struct Step {
  std::string reason;   // The failure's, should there be one.
  std::string subject;  // For the log and the failure's message.
  // Does the work, or returns the command that will. It may throw.
  std::function<std::optional<Command>()> run;
};

// One generation's workers on this node.
class Generation {
 public:
  virtual ~Generation() = default;

  virtual void signal(int signal) = 0;
  virtual void startDaemon(const protocol::Daemon&) {}
};

// What a generation works with. All of it outlives the generation.
struct GenerationContext {
  boost::asio::io_context& io;
  Supervisor& supervisor;
  protocol::Start start;
  std::function<void(const protocol::Report&)> report;  // Progress, and once how the workers ended.
  std::function<void(const protocol::Daemon&)> requestDaemon;
};

class Workload {
 public:
  virtual ~Workload() = default;

  virtual std::vector<Step> preparation() { return {}; }
  // Throws if the workers cannot be started.
  virtual std::unique_ptr<Generation> launch(const GenerationContext& context) = 0;
  // Called once, when no worker is left, with how training ended.
  virtual std::vector<Step> conclusion(const protocol::Report&) { return {}; }
};

}  // namespace muster::agent
