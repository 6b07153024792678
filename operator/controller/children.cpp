#include "operator/controller/children.h"

#include <fmt/format.h>

#include "api/yaml.h"
#include "common/record.h"
#include "operator/controller/pod_template.h"

namespace muster::controller {
namespace {

constexpr const char* kOutputMount = "/mnt/muster-output";
constexpr const char* kGpuResource = "nvidia.com/gpu";

// What all pods have. The user is set on the container, so that a sidecar keeps its image's.
constexpr const char* kCommonPod = R"(
metadata:
  annotations:
    cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
    karpenter.sh/do-not-disrupt: "true"
    kubectl.kubernetes.io/default-container: trainer
    prometheus.io/scrape: "true"
spec:
  restartPolicy: Never
  enableServiceLinks: false
  securityContext: {fsGroup: 65532, fsGroupChangePolicy: OnRootMismatch}
  containers:
  - name: trainer
    command: [/opt/muster/bin/muster-agent, instance]
    workingDir: /opt/ml
    terminationMessagePolicy: FallbackToLogsOnError
    env:
    - {name: HOME, value: /tmp}
    securityContext:
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
      readOnlyRootFilesystem: true
      seccompProfile: {type: RuntimeDefault}
    volumeMounts:
    - {name: muster-work, mountPath: /opt/ml}
    - {name: muster-scratch, mountPath: /tmp}
    - {name: muster-shm, mountPath: /dev/shm}
  volumes:
  - {name: muster-work, emptyDir: {}}
  - {name: muster-scratch, emptyDir: {}}
  - {name: muster-shm, emptyDir: {medium: Memory}}
)";

constexpr const char* kGpuToleration = "{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}";

std::string suffix(const api::TrainingJob& job) { return job.uid.empty() ? "xxxxxx" : job.uid.substr(0, 6); }

Json child(const api::TrainingJob& job, const char* kind, const std::string& name) {
  Json metadata = {{"name", name}, {"labels", {{kJobLabel, job.name}, {"app.kubernetes.io/managed-by", "muster"}}}};
  if (!job.namespaceName.empty()) metadata["namespace"] = job.namespaceName;
  if (!job.uid.empty()) {
    metadata["ownerReferences"].push_back({{"apiVersion", api::kApiVersion},
                                           {"kind", api::kKind},
                                           {"name", job.name},
                                           {"uid", job.uid},
                                           {"controller", true},
                                           {"blockOwnerDeletion", true}});
  }
  return {{"apiVersion", "v1"}, {"kind", kind}, {"metadata", metadata}};
}

// The kubelet would expand $(NAME) in a variable's value.
std::string escapeDollars(const std::string& text) {
  std::string escaped;
  for (const char c : text) escaped.append(c == '$' ? 2 : 1, c);
  return escaped;
}

Json volumesTemplate(const api::Spec& spec) {
  Json volumes = Json::array();
  Json mounts = Json::array();
  // A pod that has one claim as two volumes never starts.
  std::map<std::string, std::string> volumeOfClaim;
  const auto mount = [&](std::string volume, const api::Input& source, const std::string& path, bool readOnly) {
    const std::string& claim = source.persistentVolumeClaim;
    if (!source.configMap.empty()) {
      volumes.push_back({{"name", volume}, {"configMap", {{"name", source.configMap}}}});
    } else if (!source.path.empty()) {
      const char* type = readOnly ? "Directory" : "DirectoryOrCreate";
      volumes.push_back({{"name", volume}, {"hostPath", {{"path", source.path}, {"type", type}}}});
    } else if (volumeOfClaim.emplace(claim, volume).second) {
      volumes.push_back({{"name", volume}, {"persistentVolumeClaim", {{"claimName", claim}, {"readOnly", readOnly}}}});
    } else {
      volume = volumeOfClaim[claim];
    }
    mounts.push_back({{"name", volume}, {"mountPath", path}, {"readOnly", readOnly}});
  };
  if (spec.output) {
    const api::Input source{.persistentVolumeClaim = spec.output->persistentVolumeClaim, .path = spec.output->path};
    mount("muster-output", source, kOutputMount, false);
  }
  for (size_t i = 0; i < spec.inputs.size(); ++i) {
    const api::Input& input = spec.inputs[i];
    mount(fmt::format("muster-input-{}", i), input, fmt::format("{}/input/data/{}", protocol::kPodRoot, input.name),
          true);
  }
  if (!spec.sharedMemory.is_null()) {
    volumes.push_back({{"name", "muster-shm"}, {"emptyDir", {{"medium", "Memory"}, {"sizeLimit", spec.sharedMemory}}}});
  }
  Json podTemplate = trainerTemplate({{"volumeMounts", mounts}});
  podTemplate["spec"]["volumes"] = volumes;
  return podTemplate;
}

Json placementTemplate(const api::TrainingJob& job, const api::Resolved& resolved) {
  Json container = {{"image", resolved.image}};
  if (resolved.gpusPerInstance > 0) {
    container["resources"]["requests"][kGpuResource] = resolved.gpusPerInstance;
    container["resources"]["limits"][kGpuResource] = resolved.gpusPerInstance;
  }
  Json podTemplate = trainerTemplate(std::move(container));
  Json& pod = podTemplate["spec"];
  if (resolved.gpusPerInstance > 0) pod["tolerations"].push_back(api::parseYamlValue(kGpuToleration));
  if (job.spec.instanceCount > 1) {
    Json term = {{"topologyKey", "topology.kubernetes.io/zone"}};
    term["labelSelector"]["matchLabels"][kJobLabel] = job.name;
    pod["affinity"]["podAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"].push_back(
        {{"weight", 100}, {"podAffinityTerm", term}});
  }
  return podTemplate;
}

// What the operator and the agents rely on, which no template may change.
Json identityTemplate(const api::TrainingJob& job, const api::Resolved& resolved, int64_t index) {
  protocol::AgentConfig config = agentConfig(job, resolved, index);
  if (job.spec.output) config.outputFolder = fmt::format("{}/{}", kOutputMount, job.name);
  Json container;
  container["env"].push_back(
      {{"name", protocol::kConfigVariable}, {"value", escapeDollars(protocol::encodeConfig(config))}});
  container["env"].push_back({{"name", protocol::kTokenVariable},
                              {"valueFrom", {{"secretKeyRef", {{"name", secretName(job)}, {"key", kTokenKey}}}}}});
  container["ports"].push_back({{"name", "control"}, {"containerPort", protocol::kControlPort}});
  container["ports"].push_back({{"name", "metrics"}, {"containerPort", protocol::kMetricsPort}});

  Json pod = child(job, "Pod", podName(job, index));
  mergeTemplate(pod, trainerTemplate(std::move(container)));
  pod["metadata"]["labels"][kIndexLabel] = std::to_string(index);
  pod["metadata"]["annotations"]["prometheus.io/port"] = std::to_string(protocol::kMetricsPort);
  pod["spec"]["hostname"] = fmt::format("{}-{}", job.name, index);
  pod["spec"]["subdomain"] = serviceName(job);
  return pod;
}

// Defaults that would contradict what a template has asked for, and so come after it.
void addSecurityDefaults(Json& spec) {
  if (!spec.contains("serviceAccountName") && !spec.contains("serviceAccount")) {
    spec.emplace("automountServiceAccountToken", false);
  }
  Json& context = spec["containers"][0]["securityContext"];
  const Json& user = lookup(context.contains("runAsUser") ? context : spec["securityContext"], {"runAsUser"});
  if (user != 0 && !spec["securityContext"].contains("runAsNonRoot")) context.emplace("runAsNonRoot", true);
  if (lookup(context, {"privileged"}) == true) context.erase("allowPrivilegeEscalation");
}

}  // namespace

std::string podName(const api::TrainingJob& job, int64_t index) {
  return fmt::format("{}-{}-{}", job.name, index, suffix(job));
}

std::string secretName(const api::TrainingJob& job) { return fmt::format("{}-token-{}", job.name, suffix(job)); }

std::string serviceName(const api::TrainingJob& job) { return job.name + "-pods"; }

protocol::AgentConfig agentConfig(const api::TrainingJob& job, const api::Resolved& resolved, int64_t index) {
  protocol::AgentConfig config{.job = job.name,
                               .instance = index,
                               .instanceCount = job.spec.instanceCount,
                               .processesPerInstance = resolved.processesPerInstance,
                               .gpusPerInstance = resolved.gpusPerInstance,
                               .backend = resolved.backend,
                               .hyperparameters = job.spec.hyperparameters,
                               .profile = !job.spec.disableProfiler};
  for (const api::Input& input : job.spec.inputs) config.channels.push_back(input.name);
  return config;
}

Json buildPod(const api::TrainingJob& job, const api::Resolved& resolved, int64_t index) {
  static const Json common = api::parseYamlValue(kCommonPod);
  Json pod = common;
  mergeTemplate(pod, placementTemplate(job, resolved));
  mergeTemplate(pod, resolved.podTemplate);
  mergeTemplate(pod, volumesTemplate(job.spec));
  mergeTemplate(pod, trainerTemplate({{"env", encode(job.spec.env)}}));
  mergeTemplate(pod, job.spec.podTemplate);
  mergeTemplate(pod, identityTemplate(job, resolved, index));
  addSecurityDefaults(pod["spec"]);
  return pod;
}

Json buildService(const api::TrainingJob& job) {
  Json service = child(job, "Service", serviceName(job));
  service["spec"] = {{"clusterIP", "None"}, {"publishNotReadyAddresses", true}, {"selector", {{kJobLabel, job.name}}}};
  return service;
}

Json buildSecret(const api::TrainingJob& job, const std::string& token) {
  Json secret = child(job, "Secret", secretName(job));
  secret["immutable"] = true;
  secret["stringData"][kTokenKey] = token;
  return secret;
}

}  // namespace muster::controller
