#include "api/catalogue.h"

#include <algorithm>

#include "api/schema.h"
#include "api/yaml.h"
#include "common/record.h"

namespace muster::api {
namespace {

constexpr const char* kBuiltIn =
#include "catalogue.yaml.inc"
    ;

constexpr const char* kSchema = R"(
type: object
properties:
  compilerClasses: {type: array, items: {type: string}}
  instanceTypes:
    type: object
    additionalProperties:
      type: object
      properties:
        gpus: {type: integer}
        cpus: {type: integer}
        memoryGiB: {type: integer}
        image: {type: string}
        nodeSelector: &texts {type: object, additionalProperties: {type: string}}
        resources: {type: object, additionalProperties: {x-kubernetes-int-or-string: true}}
        env: *texts
)";

}  // namespace

const InstanceType* Catalogue::find(std::string_view instanceType) const {
  const auto found = instanceTypes.find(withoutMlPrefix(instanceType));
  return found == instanceTypes.end() ? nullptr : &found->second;
}

Catalogue loadCatalogue(const Json& values) {
  Findings findings;
  const Json extension = conform(
      {{"compilerClasses", lookup(values, {"compilerClasses"})}, {"instanceTypes", lookup(values, {"instanceTypes"})}},
      parseYamlValue(kSchema), "", findings);
  if (!findings.ok()) throw std::invalid_argument("the instance catalogue is wrong: " + findings.faultsText());

  Json merged = parseYamlValue(kBuiltIn);
  for (const Json& added : lookup(extension, {"compilerClasses"})) merged["compilerClasses"].push_back(added);
  for (const auto& [name, type] : lookup(extension, {"instanceTypes"}).items()) {
    merged["instanceTypes"][withoutMlPrefix(name)].merge_patch(type);
  }
  return {.compilerClasses = decode<std::vector<std::string>>(merged["compilerClasses"]),
          .instanceTypes = decode<std::map<std::string, InstanceType>>(merged["instanceTypes"])};
}

std::string withoutMlPrefix(std::string_view instanceType) {
  return std::string(instanceType.substr(instanceType.starts_with("ml.") ? 3 : 0));
}

Topology resolveTopology(const Spec& spec, const Catalogue& catalogue) {
  int64_t gpusOfType = spec.instanceType == "local_gpu" ? 1 : 0;
  if (const InstanceType* type = catalogue.find(spec.instanceType)) gpusOfType = type->gpus;

  const Distribution& distribution = spec.distribution;
  Topology topology{.gpusPerInstance = spec.gpusPerInstance.value_or(gpusOfType), .backend = distribution.backend};
  topology.processesPerInstance = spec.processesPerInstance.value_or(std::max<int64_t>(topology.gpusPerInstance, 1));
  if (distribution.mpi.enabled && distribution.mpi.processesPerHost) {
    topology.processesPerInstance = *distribution.mpi.processesPerHost;
  }
  if (topology.backend == "auto") topology.backend = topology.gpusPerInstance > 0 ? "nccl" : "gloo";
  return topology;
}

}  // namespace muster::api
