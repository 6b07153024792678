// What runs, its hyperparameters, and what it is expected to reach.
#include <fmt/format.h>

#include <algorithm>

#include "api/checks/checks.h"
#include "api/schema.h"
#include "api/trainer_options.h"

namespace muster::api {
namespace {

// They travel to the agent in one environment variable, and Linux limits that to 128 KiB.
constexpr size_t kMaxHyperparameterBytes = size_t{64} << 10U;

void checkTrainerOptions(const Spec& spec, Findings& findings) {
  const TrainerOptions options = parseTrainerOptions(spec.hyperparameters, "spec.hyperparameters.", findings);
  const bool hasData = std::ranges::any_of(spec.inputs, [](const Input& input) { return input.name == "data"; });
  if (options.needsDataChannel() && !hasData) {
    findings.fault("spec.inputs",
                   "the built-in trainer reads its files from a channel named \"data\", and there is none");
  }
  const std::string folder = options.outputDir + "/";
  const bool kept = options.outputDir.empty() || folder.starts_with("/opt/ml/model/") ||
                    folder.starts_with("/opt/ml/output/") || folder.starts_with("/opt/ml/checkpoints/");
  if (!kept) {
    findings.warn("spec.hyperparameters.output_dir",
                  fmt::format("{} is outside /opt/ml/model, so the model is not kept with the job's output",
                              quote(options.outputDir)));
  }
}

}  // namespace

void checkProgram(const Spec& spec, Findings& findings) {
  if (const size_t bytes = toText(spec.hyperparameters).size(); bytes > kMaxHyperparameterBytes) {
    findings.fault("spec.hyperparameters",
                   fmt::format("they take {} bytes, and the limit is {}", bytes, kMaxHyperparameterBytes));
  } else if (spec.usesBuiltInTrainer()) {
    checkTrainerOptions(spec, findings);
  }
  for (const auto& [metric, bounds] : spec.expect) {
    if (!bounds.min && !bounds.max) {
      findings.fault("spec.expect." + metric, "give min, max or both");
    } else if (bounds.min && bounds.max && *bounds.min > *bounds.max) {
      findings.fault("spec.expect." + metric, fmt::format("min {} is above max {}", *bounds.min, *bounds.max));
    }
  }
}

}  // namespace muster::api
