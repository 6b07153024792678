#include "operator/controller/reconcile.h"

#include <gmock/gmock.h>

#include "api/yaml.h"
#include "operator/controller/pod_state.h"

namespace muster::controller {
namespace {

using namespace std::chrono_literals;
using protocol::Report;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr const char* kJob = R"(
apiVersion: muster.dev/v1alpha1
kind: TrainingJob
metadata: {name: job, namespace: team, uid: abcdef-0123, generation: 1}
spec:
  instanceCount: 2
  hyperparameters: {model_name_or_path: bert, task_name: mrpc, do_train: true}
  inputs: [{name: data, path: /data}]
)";

constexpr const char* kStart = "2026-01-31T12:00:00Z";

Json pod(int index, const std::string& changes = "{}") {
  Json made = api::parseYamlValue(
      "{spec: {nodeName: node}, status: {phase: Running, containerStatuses: [{name: trainer, state: {running: {}}}]}}");
  made["metadata"]["name"] = "job-" + std::to_string(index) + "-abcdef";
  made["status"]["podIP"] = "10.0.0." + std::to_string(index + 1);
  made.merge_patch(api::parseYamlValue(changes));
  return made;
}

Json endedPod(int index, const Report& report) {
  Json made = pod(index, report.failure ? "status: {phase: Failed}" : "status: {phase: Succeeded}");
  made["status"]["containerStatuses"][0]["state"] = {
      {"terminated", {{"finishedAt", kStart}, {"message", protocol::encodeFinalReport(report)}}}};
  return made;
}

Report lost(int instance) {
  return protocol::failureReport(instance, {.reason = protocol::kAgentLost, .message = "its agent was lost"});
}

struct Reconcile : testing::Test {
  // One pass, whose status is then stored.
  Plan pass(std::vector<Json> pods = {}, Observed observed = {}) {
    for (Json& each : pods) {
      slimChild(each);
      observed.pods.push_back(std::make_shared<const Json>(std::move(each)));
    }
    Plan plan = reconcile(job, observed, settings, now);
    job["status"] = api::encodeStatus(plan.status);
    return plan;
  }

  void start() {
    pass();
    ASSERT_EQ(pass({pod(0), pod(1)}, {.report = Report{.phase = "Running"}}).status.phase, "Running");
  }

  Json job = api::parseYamlValue(kJob);
  Settings settings = loadSettings();
  WallClock::time_point now = parseTime(kStart);
};

TEST_F(Reconcile, PinsTheSettingsBeforeItCreatesAnything) {
  EXPECT_THAT(pass().createPods, IsEmpty());
  settings = loadSettings({{"registry", "elsewhere"}});
  const Plan plan = pass();
  EXPECT_THAT(plan.createPods, ElementsAre(0, 1));
  EXPECT_TRUE(plan.createService);
  EXPECT_THAT(plan.status.resolved->image, testing::StartsWith("localhost/"));
  EXPECT_THAT(pass({pod(1)}).createPods, ElementsAre(0));
}

TEST_F(Reconcile, ValidatesAgain) {
  job["spec"]["instanceCount"] = 0;
  job["spec"]["instanceTyp"] = "x";
  const Plan plan = pass();
  EXPECT_EQ(plan.status.lastFailure->reason, "InvalidSpec");
  EXPECT_THAT(plan.events.at(0).message, testing::AllOf(HasSubstr("instanceCount"), HasSubstr("instanceTyp:")));
  EXPECT_THAT(pass().createPods, IsEmpty());
}

TEST_F(Reconcile, IntroducesAgentsOnceAllHaveAddresses) {
  pass();
  EXPECT_THAT(pass({pod(0), pod(1, "status: {podIP: null}")}).agents, IsEmpty());
  EXPECT_EQ(pass({pod(1), pod(0)}).agents.at(0).address, "10.0.0.1");
}

TEST_F(Reconcile, ChangesNothingWhenNothingHasChanged) {
  start();
  const Json before = job;
  now += 1h;
  EXPECT_THAT(pass({pod(0), pod(1)}).events, IsEmpty());
  EXPECT_EQ(job, before);
}

TEST_F(Reconcile, SaysWhyAJobWaitsAlsoWhenItsTimeRunsOut) {
  job["spec"]["activeDeadlineSeconds"] = 5;
  pass();
  const std::vector<Json> pods = {
      pod(0, "{spec: {nodeName: null}, status: {phase: Pending, containerStatuses: null}}"),
      pod(1, "status: {containerStatuses: [{name: trainer, state: {waiting: {reason: ErrImagePull, message: why}}}]}")};
  const Plan waiting = pass(pods);
  EXPECT_EQ(waiting.status.condition("Running")->reason, "ErrImagePull");
  EXPECT_EQ(waiting.recheckTime, now + 5s);

  now += 5s;
  EXPECT_THAT(pass(pods).status.lastFailure->message, HasSubstr("it never started: job-1-abcdef: why"));
  const Plan after = pass(pods);
  EXPECT_THAT(after.deletePods, ElementsAre("job-0-abcdef"));
  EXPECT_THAT(after.stopPods, ElementsAre("job-1-abcdef"));
}

TEST_F(Reconcile, ReplacesAPodOnlyBeforeTheStart) {
  pass();
  Json leaving = endedPod(1, protocol::failureReport(1, {.reason = protocol::kTerminated}));
  leaving["metadata"]["deletionTimestamp"] = kStart;
  EXPECT_EQ(pass({pod(0), leaving}).status.phase, "Pending");
  EXPECT_THAT(pass({pod(0)}).createPods, ElementsAre(1));
  start();
  const Plan plan = pass({pod(0)});
  EXPECT_THAT(plan.createPods, IsEmpty());
  EXPECT_EQ(plan.status.lastFailure->reason, "PodDeleted");
}

TEST_F(Reconcile, CreatesNothingForAJobThatIsBeingDeleted) {
  pass();
  job["metadata"]["deletionTimestamp"] = kStart;
  const Plan plan = pass();
  EXPECT_THAT(plan.createPods, IsEmpty());
  EXPECT_FALSE(plan.createService);
}

TEST_F(Reconcile, AnyPodsLastWordEndsTheJobAndASidecarIsStoppedLater) {
  pass();
  const std::vector<Json> pods = {endedPod(1, {.phase = "Succeeded", .metrics = {{"eval_f1", 0.9}}}), pod(0)};
  const Plan ended = pass({pods[0]});
  EXPECT_EQ(ended.status.phase, "Succeeded");
  EXPECT_EQ(ended.status.metrics.at("eval_f1"), 0.9);
  EXPECT_THAT(ended.createPods, IsEmpty());
  const Plan patient = pass(pods);
  EXPECT_THAT(patient.stopPods, IsEmpty());
  now = *patient.recheckTime;
  EXPECT_THAT(pass(pods).stopPods, ElementsAre("job-0-abcdef"));
}

TEST_F(Reconcile, APodExplainsWhyItsAgentWasLost) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"PodDeleted", "metadata: {deletionTimestamp: now}"},
      {"Evicted", "status: {phase: Failed, reason: Evicted, message: low on disk}"},
      {"PreemptionByScheduler",
       "{metadata: {deletionTimestamp: now},"
       " status: {conditions: [{type: DisruptionTarget, status: 'True', reason: PreemptionByScheduler}]}}"},
      {"OOMKilled", "status: {containerStatuses: [{name: trainer, state: {terminated: {reason: OOMKilled}}}]}"},
      {"AgentFailed", "status: {containerStatuses: [{name: trainer, state: {terminated: {exitCode: 139}}}]}"},
      {"InitContainerFailed",
       "status: {phase: Failed, initContainerStatuses: [{name: fetch, state: {terminated: {exitCode: 2}}}]}"},
  };
  for (const auto& [reason, changes] : cases) {
    job.erase("status");
    start();
    EXPECT_EQ(pass({pod(0), pod(1)}, {.report = lost(1)}).status.phase, "Running");
    const auto failure = pass({pod(0), pod(1, changes)}, {.report = lost(1)}).status.lastFailure;
    ASSERT_TRUE(failure) << reason;
    EXPECT_THAT((std::vector{failure->reason, failure->pod, failure->node}),
                ElementsAre(reason, "job-1-abcdef", "node"));
  }
}

TEST_F(Reconcile, DoesNotWaitLongForAPodOnADeadNode) {
  start();
  now = *pass({pod(0), endedPod(1, lost(0))}).recheckTime;
  const auto failure = pass({pod(0), endedPod(1, lost(0))}).status.lastFailure;
  ASSERT_TRUE(failure);
  EXPECT_EQ(failure->pod, "job-0-abcdef");
}

}  // namespace
}  // namespace muster::controller
