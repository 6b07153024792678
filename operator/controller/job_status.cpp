#include "operator/controller/job_status.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>

#include "common/text.h"

namespace muster::controller {
namespace {

using protocol::Report;

// How long after the first pod has ended the pod that is to blame may take to show why.
constexpr auto kExplanationWait = std::chrono::seconds(5);
constexpr size_t kMaxMessageBytes = 8192;

// The coordinator's word counts first: the others repeat it, or lost the coordinator before they heard it.
const Report* verdictOf(const std::vector<InstanceState>& instances, const std::optional<Report>& report) {
  if (report && report->finished()) return &*report;
  for (const InstanceState& instance : instances) {
    if (instance.finalReport) return &*instance.finalReport;
  }
  return nullptr;
}

// An agent sees only that a process went away; eviction, deletion and a full memory all look like that.
bool needsExplanation(const api::Failure& failure) {
  return failure.reason == protocol::kAgentLost || failure.reason == protocol::kTerminated ||
         failure.exitCode == -SIGKILL;
}

api::Failure locate(api::Failure failure, const InstanceState& instance) {
  failure.pod = instance.pod;
  failure.node = instance.node;
  return failure;
}

std::vector<std::string> missedExpectations(const api::Spec& spec, const std::map<std::string, double>& metrics) {
  std::vector<std::string> names;
  names.reserve(metrics.size());
  for (const auto& [name, value] : metrics) names.push_back(name);
  std::vector<std::string> misses;
  for (const auto& [name, bounds] : spec.expect) {
    const auto found = metrics.find(name);
    if (found == metrics.end()) {
      misses.push_back(fmt::format("the job reported no finite {}{}", name, didYouMean(name, names)));
    } else if (bounds.min && found->second < *bounds.min) {
      misses.push_back(fmt::format("{} is {}, below the expected {}", name, found->second, *bounds.min));
    } else if (bounds.max && found->second > *bounds.max) {
      misses.push_back(fmt::format("{} is {}, above the expected {}", name, found->second, *bounds.max));
    }
  }
  return misses;
}

}  // namespace

StatusUpdate::StatusUpdate(const api::TrainingJob& job, api::Status status, WallClock::time_point now)
    : job_(job), status_(std::move(status)), now_(now) {
  status_.observedGeneration = job.generation;
  if (status_.phase.empty()) status_.phase = api::phase::kPending;
  if (status_.startTime.empty()) status_.startTime = formatTime(now);
}

void StatusUpdate::observe(const std::vector<InstanceState>& instances, const std::optional<Report>& report) {
  if (status_.finished()) return;
  const Report* verdict = verdictOf(instances, report);
  if (report) takeProgress(*report);
  if (verdict != nullptr) takeProgress(*verdict);

  const auto struck = std::ranges::find_if(instances, [](const auto& instance) { return instance.mishap.has_value(); });
  if (verdict != nullptr && verdict->failure) {
    takeFailure(instances, *verdict);
  } else if (verdict != nullptr) {
    succeed();
  } else if (struck != instances.end()) {
    fail(locate(*struck->mishap, *struck));
  } else if (report && report->phase == api::phase::kRunning) {
    status_.phase = api::phase::kRunning;
    setCondition("Running", true, "WorkersStarted", "all instances have met and started their workers");
  } else if (status_.phase == api::phase::kPending) {
    explainWait(instances);
  }

  const auto allowed = job_.spec.activeDeadlineSeconds;
  if (status_.finished() || !allowed || !hasCome(parseTime(status_.startTime) + std::chrono::seconds(*allowed))) return;
  std::string message = fmt::format("the job did not end within its activeDeadlineSeconds of {}", *allowed);
  if (const api::Condition* running = status_.condition("Running"); running != nullptr && running->status == "False") {
    message += "; it never started: " + running->message;
  }
  fail({.reason = kDeadlineExceeded, .message = message});
}

void StatusUpdate::takeProgress(const Report& report) {
  if (report.progress) status_.progress = report.progress;
  if (!report.metrics.empty() || report.phase == api::phase::kSucceeded) status_.metrics = report.metrics;
  if (!report.modelRevision.empty()) status_.modelRevision = report.modelRevision;
}

void StatusUpdate::takeFailure(const std::vector<InstanceState>& instances, const Report& verdict) {
  const api::Failure& failure = *verdict.failure;
  if (verdict.failedInstance < 0 || verdict.failedInstance >= std::ssize(instances)) return fail(failure);
  const InstanceState& blamed = instances[verdict.failedInstance];
  if (!needsExplanation(failure)) return fail(locate(failure, blamed));
  if (blamed.mishap) {
    api::Failure explained = *blamed.mishap;
    explained.rank = failure.rank;
    if (failure.exitCode) explained.exitCode = failure.exitCode;
    return fail(locate(explained, blamed));
  }
  // A pod on a dead node never shows anything.
  const auto endedLongAgo = [&](const auto& other) {
    return other.endTime && hasCome(*other.endTime + kExplanationWait);
  };
  if (!blamed.endTime && std::ranges::none_of(instances, endedLongAgo)) return;
  const bool knowsBetter = blamed.finalReport && blamed.finalReport->failure &&
                           failure.reason == protocol::kAgentLost &&
                           blamed.finalReport->failedInstance == verdict.failedInstance;
  fail(locate(knowsBetter ? *blamed.finalReport->failure : failure, blamed));
}

void StatusUpdate::explainWait(const std::vector<InstanceState>& instances) {
  // A pod that says why it waits tells more than one that is merely starting.
  const auto waiting = std::ranges::max_element(instances, {}, [](const InstanceState& instance) {
    return std::pair(!instance.waitingMessage.empty(), !instance.waitingReason.empty());
  });
  if (waiting == instances.end() || waiting->waitingReason.empty()) {
    setCondition("Running", false, "Rendezvous", "the agents have started, and meet once they have their inputs");
  } else if (waiting->waitingMessage.empty()) {
    setCondition("Running", false, "PodsStarting", "the pods are starting");
  } else {
    setCondition("Running", false, waiting->waitingReason, waiting->pod + ": " + waiting->waitingMessage);
  }
}

void StatusUpdate::succeed() {
  const auto misses = missedExpectations(job_.spec, status_.metrics);
  if (!misses.empty()) return fail({.reason = "ExpectationMissed", .message = join(misses, "; ")});
  end(api::phase::kSucceeded, "WorkersSucceeded", "every worker exited with code 0");
}

void StatusUpdate::fail(const api::Failure& failure) {
  status_.lastFailure = failure;
  status_.lastFailure->message = abbreviate(failure.message, kMaxMessageBytes);
  end(api::phase::kFailed, failure.reason, (failure.pod.empty() ? "" : failure.pod + ": ") + failure.message);
}

void StatusUpdate::end(std::string_view phase, const std::string& reason, const std::string& message) {
  status_.phase = phase;
  status_.completionTime = formatTime(now_);
  if (status_.progress) status_.progress->secondsLeft.reset();
  setCondition("Running", false, status_.phase, "the job has ended");
  setCondition(status_.phase, true, reason, message);
}

void StatusUpdate::setCondition(const std::string& type, bool holds, const std::string& reason,
                                const std::string& message) {
  auto condition = std::ranges::find(status_.conditions, type, &api::Condition::type);
  if (condition == status_.conditions.end()) condition = status_.conditions.insert(condition, {.type = type});
  const char* value = holds ? "True" : "False";
  if (condition->status != value) condition->lastTransitionTime = formatTime(now_);
  condition->status = value;
  condition->reason = reason;
  condition->message = abbreviate(message, kMaxMessageBytes);
  condition->observedGeneration = job_.generation;
}

bool StatusUpdate::hasCome(WallClock::time_point time) {
  if (time <= now_) return true;
  recheckTime_ = std::min(time, recheckTime_.value_or(time));
  return false;
}

}  // namespace muster::controller
