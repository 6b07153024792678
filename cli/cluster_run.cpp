#include "cli/cluster_run.h"

#include <fmt/format.h>

#include "api/validation.h"
#include "cli/display.h"
#include "cli/pod_logs.h"
#include "operator/controller/children.h"
#include "operator/kube/informer.h"
#include "operator/kube/work_queue.h"

namespace muster::cli {
namespace {

constexpr const char* kFieldManager = "muster";
// Each log is a thread and a connection, and nobody reads more at once.
constexpr int64_t kMaxFollowedPods = 16;
// The status is ahead of the kubelets, and so of the last lines.
constexpr auto kLastLinesWait = std::chrono::seconds(5);
constexpr auto kOperatorWait = std::chrono::seconds(15);

Json forCluster(const Manifest& manifest, const ClusterChoice& choice, const kube::Config& config,
                api::Findings& findings) {
  Json job = manifest.job;
  if (lookupText(job, {"metadata", "name"}).empty()) {
    findings = api::validate(job, api::loadCatalogue());
    return job;
  }
  const std::string written = lookupText(job, {"metadata", "namespace"});
  if (written.empty()) {
    job["metadata"]["namespace"] = choice.namespaceName.empty() ? config.defaultNamespace : choice.namespaceName;
  } else if (!choice.namespaceName.empty() && written != choice.namespaceName) {
    findings.fault("metadata.namespace", fmt::format("found {}, but --namespace is {}", written, choice.namespaceName));
  }
  // A manifest saved from `kubectl get` has these.
  for (const char* field : {"uid", "resourceVersion", "managedFields"}) job["metadata"].erase(field);
  return job;
}

void dryRun(kube::Client& client, const Json& job, api::Findings& findings) {
  try {
    client.apply(
        kube::kTrainingJobs, job, kFieldManager,
        {.strict = true, .dryRun = true, .onWarning = [&](const std::string& text) { findings.warn("", text); }});
  } catch (const kube::ApiError& error) {
    const bool unknownKind = error.code == 404 && error.message.find("namespaces") == std::string::npos;
    findings.fault(
        "", unknownKind ? "the cluster has no TrainingJobs; install Muster's chart, or use --local" : error.message);
  }
}

bool follow(kube::Client& client, const Json& applied, Display& display) {
  const api::TrainingJob job = api::readJob(applied);
  PodLogs logs(client, display);
  kube::WorkQueue changes;
  const auto wake = [&](const kube::Object&, const kube::Object&) { changes.add("change"); };
  const kube::Informer jobs(
      client, kube::kTrainingJobs,
      {.selection = {.namespaceName = job.namespaceName, .fieldSelector = "metadata.name=" + job.name},
       .onChange = wake});
  const kube::Informer pods(
      client, kube::kPods,
      {.selection = {.namespaceName = job.namespaceName, .labelSelector = controller::kJobLabel + ("=" + job.name)},
       .onChange = wake});
  const auto followedPod = [&](int64_t index) { return pods.get(job.namespaceName, controller::podName(job, index)); };
  jobs.waitUntilSynced();
  changes.add("change");
  changes.addAfter("silence", kOperatorWait);
  if (job.spec.instanceCount > kMaxFollowedPods) {
    display.note(fmt::format("showing the logs of the first {} pods", kMaxFollowedPods));
  }

  while (true) {
    const std::string cause = changes.get().value();
    changes.done(cause);
    const kube::Object current = jobs.get(job.namespaceName, job.name);
    if (!current || lookupText(*current, {"metadata", "uid"}) != job.uid ||
        !lookup(*current, {"metadata", "deletionTimestamp"}).is_null()) {
      display.note("the job was deleted");
      return false;
    }
    for (int64_t index = 0; index < std::min(job.spec.instanceCount, kMaxFollowedPods); ++index) {
      if (const kube::Object pod = followedPod(index)) logs.follow(*pod);
    }
    const api::Status status = api::decodeStatus(lookup(*current, {"status"}));
    if (cause == "silence" && status.phase.empty()) display.note("no operator has taken the job yet; is it running?");
    display.update(status);
    if (!status.finished()) continue;
    logs.awaitEnds(kLastLinesWait);
    display.finish(status);
    return status.phase == api::phase::kSucceeded;
  }
}

bool run(kube::Client& client, const Json& job) {
  const std::string name = lookupText(job, {"metadata", "name"});
  const std::string namespaceName = lookupText(job, {"metadata", "namespace"});
  Display display(name);
  const Json applied = client.apply(kube::kTrainingJobs, job, kFieldManager, {.onWarning = [](const std::string&) {}});
  const bool ended = api::decodeStatus(lookup(applied, {"status"})).finished();
  display.note(fmt::format(
      "{}: kubectl delete trainingjob {} --namespace {}",
      ended ? "it has already run; to run it again, first" : "applied; Ctrl-C leaves it running. To stop it", name,
      namespaceName));
  return follow(client, applied, display);
}

}  // namespace

bool runOnCluster(const std::vector<Manifest>& manifests, const ClusterChoice& choice) {
  const kube::Config config = kube::loadConfig(choice.kubeconfig, choice.context);
  kube::Client client(config);
  std::vector<Json> jobs;
  bool ok = true;
  for (const Manifest& manifest : manifests) {
    api::Findings findings;
    jobs.push_back(forCluster(manifest, choice, config, findings));
    if (findings.ok()) dryRun(client, jobs.back(), findings);
    ok &= report(manifest.origin, findings);
  }
  if (!ok) return false;
  for (const Json& job : jobs) ok &= run(client, job);
  return ok;
}

}  // namespace muster::cli
