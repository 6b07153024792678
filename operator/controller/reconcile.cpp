#include "operator/controller/reconcile.h"

#include <fmt/format.h>

#include <algorithm>

#include "api/validation.h"
#include "operator/controller/children.h"
#include "operator/controller/job_status.h"
#include "operator/controller/pod_state.h"

namespace muster::controller {
namespace {

// Agents leave by themselves when a job ends. This is their time to do so, and a sidecar's to send its last logs.
constexpr auto kLeaveTime = std::chrono::seconds(10);

// The webhook may have been absent, or have had other settings.
void admit(const Json& stored, const Settings& settings, const api::Spec& spec, StatusUpdate& update) {
  const api::Findings findings = api::validate(stored, settings.catalogue);
  if (!findings.ok()) return update.fail({.reason = "InvalidSpec", .message = findings.faultsText()});
  update.status().resolved = resolve(spec, settings);
}

void takeRefusal(const Refusal& refusal, StatusUpdate& update) {
  const bool quota = refusal.message.find("quota") != std::string::npos;
  update.setCondition("Created", false, quota ? "QuotaExceeded" : "Refused", refusal.message);
  // A quota can be raised and a policy changed, but the spec stays as it is.
  if (refusal.code == 400 || refusal.code == 422) update.fail({.reason = "InvalidPod", .message = refusal.message});
}

void followPods(const Observed& observed, StatusUpdate& update, Plan& plan) {
  std::map<std::string, const Json*> podsByName;
  for (const auto& pod : observed.pods) podsByName[lookupText(*pod, {"metadata", "name"})] = pod.get();

  // Until the workers start, a pod that goes away takes no work with it, and is simply made again.
  const bool started = update.status().phase != api::phase::kPending;
  std::vector<InstanceState> instances;
  for (int64_t index = 0; index < plan.job.spec.instanceCount; ++index) {
    const std::string name = podName(plan.job, index);
    const Json* pod = podsByName[name];
    if (pod != nullptr && (started || !isBeingDeleted(*pod))) {
      instances.push_back(instanceStateOf(*pod));
      const std::string address = lookupText(*pod, {"status", "podIP"});
      if (!address.empty()) plan.agents.push_back({.address = address, .port = protocol::kControlPort});
    } else if (started) {
      instances.push_back({.pod = name, .mishap = deletedPod()});
    } else {
      const std::string refusal = pod == nullptr && observed.refusal ? observed.refusal->message : "";
      instances.push_back({.pod = name, .waitingReason = "NotCreated", .waitingMessage = refusal});
      if (pod == nullptr) plan.createPods.push_back(index);
    }
  }
  if (plan.agents.size() < instances.size()) plan.agents.clear();
  plan.createService = !observed.hasService;

  if (observed.refusal) {
    takeRefusal(*observed.refusal, update);
  } else if (plan.createPods.empty() && !started) {
    update.setCondition("Created", true, "PodsCreated", fmt::format("created {} pod(s)", instances.size()));
  }
  update.observe(instances, observed.report);
  plan.recheckTime = update.recheckTime();
}

void releasePods(const Observed& observed, WallClock::time_point now, Plan& plan) {
  const api::Status& status = plan.status;
  const bool overdue = status.lastFailure && status.lastFailure->reason == kDeadlineExceeded;
  const auto stopTime = overdue || status.completionTime.empty() ? now : parseTime(status.completionTime) + kLeaveTime;
  for (const auto& pod : observed.pods) {
    if (hasEnded(*pod) || isBeingDeleted(*pod) || lookup(*pod, {"spec", "activeDeadlineSeconds"}) == 1) continue;
    const std::string name = lookupText(*pod, {"metadata", "name"});
    if (lookupText(*pod, {"spec", "nodeName"}).empty()) {
      plan.deletePods.push_back(name);
    } else if (now >= stopTime) {
      plan.stopPods.push_back(name);
    } else {
      plan.recheckTime = stopTime;
    }
  }
}

std::vector<Event> eventsBetween(const api::Status& before, const api::Status& after) {
  std::vector<Event> events;
  for (const api::Condition& condition : after.conditions) {
    const api::Condition* old = before.condition(condition.type);
    if (old != nullptr && old->status == condition.status && old->reason == condition.reason) continue;
    const bool holds = condition.status == "True";
    // Kubernetes has events of its own for why a pod waits.
    if (!holds && condition.type != "Created") continue;
    events.push_back({.warning = !holds || condition.type == api::phase::kFailed,
                      .reason = condition.reason,
                      .message = condition.message});
  }
  return events;
}

}  // namespace

Plan reconcile(const Json& stored, const Observed& observed, const Settings& settings, WallClock::time_point now) {
  const api::Status before = api::decodeStatus(lookup(stored, {"status"}));
  Plan plan{.job = api::readJob(stored), .status = before};
  if (isBeingDeleted(stored)) return plan;

  StatusUpdate update(plan.job, before, now);
  if (before.finished()) {
    releasePods(observed, now, plan);
  } else if (!before.resolved) {
    admit(stored, settings, plan.job.spec, update);
  } else {
    followPods(observed, update, plan);
  }
  plan.status = update.status();
  plan.events = eventsBetween(before, plan.status);
  if (plan.status.finished()) {
    plan.createPods.clear();
    plan.createService = false;
    plan.agents.clear();
  }
  return plan;
}

}  // namespace muster::controller
