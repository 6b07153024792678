// A TrainingJob's status. crds/trainingjob.yaml describes each field.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/json.h"

namespace muster::api {

namespace phase {
inline constexpr std::string_view kPending = "Pending";
inline constexpr std::string_view kRunning = "Running";
inline constexpr std::string_view kSucceeded = "Succeeded";
inline constexpr std::string_view kFailed = "Failed";
}  // namespace phase

inline constexpr size_t kMaxMetrics = 256;
inline constexpr size_t kMaxMetricNameLength = 255;

struct Condition {
  std::string type, status, reason, message, lastTransitionTime;
  int64_t observedGeneration = 0;

  void fields(auto&& field) {
    field("type", type);
    field("status", status);
    field("reason", reason);
    field("message", message);
    field("lastTransitionTime", lastTransitionTime);
    field("observedGeneration", observedGeneration);
  }
};

struct Progress {
  int64_t step = 0;
  int64_t total = 0;
  std::optional<double> loss, samplesPerSecond;
  std::optional<int64_t> secondsLeft;

  void fields(auto&& field) {
    field("step", step);
    field("total", total);
    field("loss", loss);
    field("samplesPerSecond", samplesPerSecond);
    field("secondsLeft", secondsLeft);
  }
};

struct Failure {
  std::optional<int64_t> rank;
  std::string pod, node, reason;
  std::optional<int64_t> exitCode;
  std::string message;

  void fields(auto&& field) {
    field("rank", rank);
    field("pod", pod);
    field("node", node);
    field("reason", reason);
    field("exitCode", exitCode);
    field("message", message);
  }
};

struct Resolved {
  int64_t gpusPerInstance = 0;
  int64_t processesPerInstance = 1;
  std::string backend, image;
  std::string agentImage;  // Empty if `image` has the agent.
  bool customImage = false;
  Json podTemplate = Json::object();

  void fields(auto&& field) {
    field("gpusPerInstance", gpusPerInstance);
    field("processesPerInstance", processesPerInstance);
    field("backend", backend);
    field("image", image);
    field("agentImage", agentImage);
    field("customImage", customImage);
    field("podTemplate", podTemplate);
  }
};

struct Status {
  std::string phase;
  std::vector<Condition> conditions;
  int64_t observedGeneration = 0;
  std::string startTime, completionTime;
  int64_t restarts = 0;
  std::optional<Progress> progress;
  std::map<std::string, double> metrics;
  std::string modelRevision;
  std::optional<Failure> lastFailure;
  std::optional<Resolved> resolved;

  bool finished() const { return phase == phase::kSucceeded || phase == phase::kFailed; }

  const Condition* condition(std::string_view type) const {
    for (const Condition& candidate : conditions) {
      if (candidate.type == type) return &candidate;
    }
    return nullptr;
  }

  void fields(auto&& field) {
    field("phase", phase);
    field("conditions", conditions);
    field("observedGeneration", observedGeneration);
    field("startTime", startTime);
    field("completionTime", completionTime);
    field("restarts", restarts);
    field("progress", progress);
    field("metrics", metrics);
    field("modelRevision", modelRevision);
    field("lastFailure", lastFailure);
    field("resolved", resolved);
  }
};

Json encodeStatus(const Status& status);
Status decodeStatus(const Json& status);

}  // namespace muster::api
