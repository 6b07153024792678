#include "operator/controller/pod_state.h"

#include <fmt/format.h>

#include "common/text.h"
#include "operator/controller/pod_template.h"

namespace muster::controller {
namespace {

constexpr const char* kOomKilled = "OOMKilled";

const Json& conditionOf(const Json& pod, std::string_view type, std::string_view status) {
  static const Json none;
  for (const Json& condition : lookup(pod, {"status", "conditions"})) {
    if (lookupText(condition, {"type"}) == type && lookupText(condition, {"status"}) == status) return condition;
  }
  return none;
}

api::Failure containerFailure(const Json& container, const char* reason) {
  const Json& ending = lookup(container, {"state", "terminated"});
  const int64_t code = ending.value("exitCode", 0);
  const std::string name = lookupText(container, {"name"});
  if (lookupText(ending, {"reason"}) == kOomKilled) {
    return {.reason = kOomKilled,
            .exitCode = code,
            .message = fmt::format("the container {} ran out of memory; raise its limit or use smaller batches", name)};
  }
  const std::string text(trim(lookupText(ending, {"message"})));
  return {
      .reason = reason,
      .exitCode = code,
      .message = fmt::format("the container {} exited with code {}{}{}", name, code, text.empty() ? "" : ": ", text)};
}

std::optional<api::Failure> mishapOf(const Json& pod, const Json& trainer, bool reported) {
  const Json& status = lookup(pod, {"status"});
  // Such as Evicted or OutOfcpu from the kubelet, or PreemptionByScheduler.
  for (const Json* cause : {&status, &conditionOf(pod, "DisruptionTarget", "True")}) {
    const std::string reason = lookupText(*cause, {"reason"});
    if (reason.empty() || (!hasEnded(pod) && !isBeingDeleted(pod))) continue;
    return api::Failure{.reason = reason, .message = lookupText(*cause, {"message"})};
  }
  if (isBeingDeleted(pod)) return deletedPod();

  const Json& ending = lookup(trainer, {"state", "terminated"});
  if (!ending.is_null() && (!reported || lookupText(ending, {"reason"}) == kOomKilled)) {
    return containerFailure(trainer, "AgentFailed");
  }
  if (!ending.is_null() || !hasEnded(pod)) return std::nullopt;
  for (const Json& container : lookup(status, {"initContainerStatuses"})) {
    const Json& code = lookup(container, {"state", "terminated", "exitCode"});
    if (code.is_number() && code != 0) return containerFailure(container, "InitContainerFailed");
  }
  return api::Failure{.reason = "PodFailed", .message = "the pod ended before its agent had run"};
}

void explainWait(const Json& pod, InstanceState& state) {
  std::vector<const Json*> causes = {&conditionOf(pod, "PodScheduled", "False")};
  for (const char* list : {"initContainerStatuses", "containerStatuses"}) {
    for (const Json& container : lookup(pod, {"status", list}))
      causes.push_back(&lookup(container, {"state", "waiting"}));
  }
  state.waitingReason = "Starting";
  for (const Json* cause : causes) {
    if (lookupText(*cause, {"reason"}).empty() || lookupText(*cause, {"message"}).empty()) continue;
    state.waitingReason = lookupText(*cause, {"reason"});
    state.waitingMessage = lookupText(*cause, {"message"});
    return;
  }
}

void keepOnly(Json& object, std::initializer_list<const char*> fields) {
  Json kept = Json::object();
  for (const char* field : fields) {
    if (object.contains(field)) kept[field] = std::move(object[field]);
  }
  object = std::move(kept);
}

}  // namespace

InstanceState instanceStateOf(const Json& pod) {
  InstanceState state{.pod = lookupText(pod, {"metadata", "name"}), .node = lookupText(pod, {"spec", "nodeName"})};
  const Json& trainer = trainerAmong(lookup(pod, {"status", "containerStatuses"}));
  if (const Json& ending = lookup(trainer, {"state", "terminated"}); !ending.is_null()) {
    const std::string time = lookupText(ending, {"finishedAt"});
    state.endTime = time.empty() ? WallClock::time_point() : parseTime(time);
    state.finalReport = protocol::decodeFinalReport(lookupText(ending, {"message"}));
  } else if (lookup(trainer, {"state", "running"}).is_null()) {
    explainWait(pod, state);
  }
  state.mishap = mishapOf(pod, trainer, state.finalReport.has_value());
  return state;
}

api::Failure deletedPod() { return {.reason = "PodDeleted", .message = "the pod was deleted"}; }

bool isBeingDeleted(const Json& object) { return !lookup(object, {"metadata", "deletionTimestamp"}).is_null(); }

bool hasEnded(const Json& pod) {
  const std::string phase = lookupText(pod, {"status", "phase"});
  return phase == "Succeeded" || phase == "Failed";
}

void slimChild(Json& child) {
  keepOnly(child["metadata"], {"name", "namespace", "uid", "resourceVersion", "ownerReferences", "deletionTimestamp"});
  keepOnly(child["spec"], {"nodeName", "activeDeadlineSeconds"});
  Json& status = child["status"];
  keepOnly(status, {"phase", "reason", "message", "podIP", "conditions", "containerStatuses", "initContainerStatuses"});
  for (const char* list : {"containerStatuses", "initContainerStatuses"}) {
    for (Json& container : status[list]) keepOnly(container, {"name", "state"});
  }
}

}  // namespace muster::controller
