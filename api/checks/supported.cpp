// The fields of the API that this version does not act on. None is passed over in silence.
#include <fmt/format.h>

#include "api/checks/checks.h"

namespace muster::api {

void checkSupported(const Spec& spec, Findings& findings) {
  const auto refuse = [&](bool used, const std::string& field, std::string_view instead) {
    if (used) findings.fault("spec." + field, fmt::format("unsupported in this version of Muster; {}", instead));
  };

  constexpr std::string_view kTrainerOnly = "leave it out to run the built-in trainer";
  refuse(!spec.entryPoint.empty(), "entryPoint", kTrainerOnly);
  refuse(spec.source.has_value(), "source", kTrainerOnly);
  refuse(!spec.command.empty(), "command", kTrainerOnly);
  refuse(!spec.args.empty(), "args", "give the built-in trainer hyperparameters");
  refuse(!spec.image.empty(), "image", "leave it out to run in Muster's own image");
  refuse(spec.framework.has_value(), "framework", "leave it out to run in Muster's own image");
  refuse(!spec.metricDefinitions.empty(), "metricDefinitions", "the built-in trainer reports its metrics itself");

  const Distribution& distribution = spec.distribution;
  const SmDistributed sagemaker = distribution.smdistributed.value_or(SmDistributed{});
  constexpr std::string_view kTorchOnly = "use torchDistributed";
  refuse(distribution.mpi.enabled, "distribution.mpi", kTorchOnly);
  refuse(sagemaker.dataparallel.enabled, "distribution.smdistributed.dataparallel", kTorchOnly);
  refuse(sagemaker.modelparallel.enabled, "distribution.smdistributed.modelparallel", kTorchOnly);
  refuse(distribution.initMethod == "tcp" || distribution.initMethod == "file", "distribution.initMethod", "use env");
  refuse(distribution.pipelineParallelSize > 1, "distribution.pipelineParallelSize", "use 1");

  constexpr std::string_view kVolumesOnly = "use persistentVolumeClaim, configMap or path";
  for (size_t i = 0; i < spec.inputs.size(); ++i) {
    refuse(!spec.inputs[i].url.empty(), fmt::format("inputs[{}].url", i), kVolumesOnly);
    refuse(spec.inputs[i].urlFrom.has_value(), fmt::format("inputs[{}].urlFrom", i), kVolumesOnly);
    refuse(!spec.inputs[i].sha256.empty(), fmt::format("inputs[{}].sha256", i), "it belongs to a url");
  }
  refuse(spec.output && !spec.output->url.empty(), "output.url", "use persistentVolumeClaim or path");

  refuse(spec.suspend, "suspend", "delete the job to free its pods");
  refuse(spec.ttlSecondsAfterFinished.has_value(), "ttlSecondsAfterFinished", "delete the job when it has ended");

  if (spec.compilerConfig && spec.compilerConfig->enabled) {
    findings.warn("spec.compilerConfig", "it has no effect yet: the job trains without the compiler");
  }
  if (spec.recovery) findings.warn("spec.recovery", "it has no effect yet: the first failure ends the job");
}

}  // namespace muster::api
