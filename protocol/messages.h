// What the operator (or local mode) and the agents tell each other. A message is {"type": ..., "body": ...}; unknown
// types and fields are passed over, so that a newer operator can follow an older agent.
//
//   operator -> every agent    membership   Membership
//   every agent -> operator    report       Report; the coordinator sends more as the job goes on
//   agent -> coordinator       join         Join
//   coordinator -> agent       start        Start
//   agent -> coordinator       report       Report: rank 0's progress, then how its own workers ended
//   coordinator -> agent       finish       Report: how the job ended
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "api/status.h"
#include "protocol/sockets.h"

namespace muster::protocol {

inline constexpr const char* kConfigVariable = "MUSTER_AGENT_CONFIG";
inline constexpr const char* kTokenVariable = "MUSTER_TOKEN";
inline constexpr const char* kPodRoot = "/opt/ml";
inline constexpr int kControlPort = 7780;
inline constexpr int kMetricsPort = 7781;

// An agent's part in a job, which it reads from kConfigVariable.
struct AgentConfig {
  std::string job;
  int64_t instance = 0;
  int64_t instanceCount = 1;
  int64_t processesPerInstance = 1;
  int64_t gpusPerInstance = 0;
  std::string backend = "gloo";
  Json hyperparameters = Json::object();
  std::vector<std::string> channels;
  bool profile = true;

  std::string root = kPodRoot;  // Holds input/, model/, output/ and checkpoints/.
  std::string outputFolder;     // Where the last three really are, if not under the root.
  std::string reportFile = "/dev/termination-log";
  Endpoint metrics{.port = kMetricsPort};
  std::optional<int64_t> controlSocket;  // A listening socket to inherit, in place of kControlPort.
  int64_t instancesOnMachine = 1;        // How many agents share the processors that this one sees.

  void fields(auto&& field) {
    field("job", job);
    field("instance", instance);
    field("instanceCount", instanceCount);
    field("processesPerInstance", processesPerInstance);
    field("gpusPerInstance", gpusPerInstance);
    field("backend", backend);
    field("hyperparameters", hyperparameters);
    field("channels", channels);
    field("profile", profile);
    field("root", root);
    field("outputFolder", outputFolder);
    field("reportFile", reportFile);
    field("metrics", metrics);
    field("controlSocket", controlSocket);
    field("instancesOnMachine", instancesOnMachine);
  }
};

struct Membership {
  Endpoint coordinator;
  int64_t reportIntervalMs = 0;  // How seldom the sender wants to hear of mere progress.

  void fields(auto&& field) {
    field("coordinator", coordinator);
    field("reportIntervalMs", reportIntervalMs);
  }
};

struct Join {
  int64_t instance = -1;

  void fields(auto&& field) { field("instance", instance); }
};

struct Start {
  int64_t storePort = 0;  // Where rank 0 is to serve torch's store, at the coordinator's address.

  void fields(auto&& field) { field("storePort", storePort); }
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

std::string encodeConfig(const AgentConfig& config);
AgentConfig decodeConfig(const std::string& text);

// An agent's last word, which outlives it in its container's status. It is cut to fit there.
std::string encodeFinalReport(Report report);
// Nothing if the text is something else, such as a container runtime's error.
std::optional<Report> decodeFinalReport(const std::string& text);

}  // namespace muster::protocol
