// What the operator (or local mode) and the agents tell each other. A message is {"type": ..., "body": ...}; unknown
// types and fields are passed over, so that a newer operator can follow an older agent.
//
//   operator -> every agent    membership   Membership
//   every agent -> operator    report       Report; the coordinator sends more as the job goes on
//   agent -> coordinator       join         Join, for each generation of workers
//   coordinator -> agent       start        Start
//   agent -> agent             daemon       Daemon, by way of the coordinator
//   agent -> coordinator       report       Report: progress, then how its own workers ended
//   coordinator -> agent       restart      Report: why the generation ends. The agent joins again
//   coordinator -> agent       store        Nothing: all workers have succeeded. The agent answers with a report
//   coordinator -> agent       finish       Report: how the job ended
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "api/status.h"
#include "protocol/agent_config.h"

namespace muster::protocol {

struct Membership {
  Endpoint coordinator;
  int64_t reportIntervalMs = 0;  // How seldom the sender wants to hear of mere progress.

  void fields(auto&& field) {
    field("coordinator", coordinator);
    field("reportIntervalMs", reportIntervalMs);
  }
};

struct Join {
  std::optional<int64_t> instance;  // Without one, the coordinator chooses.
  int64_t processes = 1;
  std::string job;      // What the agent takes the job to be, which must be what the coordinator does.
  std::string address;  // Its own, if its workers need to know all the others'.

  // Only instance 0's count: where rank 0 is to serve torch's store, and a name that no other generation has.
  Endpoint store;
  std::string attempt;

  void fields(auto&& field) {
    field("instance", instance);
    field("processes", processes);
    field("job", job);
    field("address", address);
    field("store", store);
    field("attempt", attempt);
  }
};

struct Start {
  int64_t instance = 0;
  int64_t instanceCount = 1;
  int64_t firstRank = 0;
  int64_t worldSize = 1;
  int64_t restarts = 0;
  Endpoint store;  // Without an address, it is at the coordinator's.
  std::string attempt;
  std::string addresses;  // Those of the joins, in order, each followed by a space.

  void fields(auto&& field) {
    field("instance", instance);
    field("instanceCount", instanceCount);
    field("firstRank", firstRank);
    field("worldSize", worldSize);
    field("restarts", restarts);
    field("store", store);
    field("attempt", attempt);
    field("addresses", addresses);
  }
};

// What mpirun would have asked of sshd.
struct Daemon {
  int64_t instance = 0;
  std::string shellCommand;

  void fields(auto&& field) {
    field("instance", instance);
    field("shellCommand", shellCommand);
  }
};

struct Report {
  std::string phase{api::phase::kPending};
  std::optional<api::Progress> progress;
  std::map<std::string, double> metrics;
  std::string modelRevision;
  std::optional<api::Failure> failure;  // Without pod and node, which agents do not know.
  int64_t failedInstance = 0;

  bool finished() const { return phase == api::phase::kSucceeded || phase == api::phase::kFailed; }

  void fields(auto&& field) {
    field("phase", phase);
    field("progress", progress);
    field("metrics", metrics);
    field("modelRevision", modelRevision);
    field("failure", failure);
    field("failedInstance", failedInstance);
  }
};

// Reasons that only say an agent went away. Whoever sees its pod may know why.
inline constexpr const char* kAgentLost = "AgentLost";
inline constexpr const char* kTerminated = "Terminated";

Report failureReport(int64_t instance, api::Failure failure);

// Defined for the types above.
template <class Body>
Json message(const char* type, const Body& body);
template <class Body>
Body bodyOf(const Json& message);
inline std::string typeOf(const Json& message) { return lookupText(message, {"type"}); }

// An agent's last word, which outlives it in its container's status. It is cut to fit there, the `vital` metrics last.
std::string encodeFinalReport(Report report, const std::vector<std::string>& vital = {});
// Nothing if the text is something else, such as a container runtime's error.
std::optional<Report> decodeFinalReport(const std::string& text);

}  // namespace muster::protocol
