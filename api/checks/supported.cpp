// The fields of the API that this version does not act on. None is passed over in silence.
#include <fmt/format.h>

#include "api/checks/checks.h"

namespace muster::api {

void checkSupported(const Spec& spec, Findings& findings) {
  const auto refuse = [&](bool used, const std::string& field, std::string_view instead) {
    if (used) findings.fault("spec." + field, fmt::format("unsupported in this version of Muster; {}", instead));
  };

  refuse(spec.suspend, "suspend", "delete the job to free its pods");
  refuse(spec.ttlSecondsAfterFinished.has_value(), "ttlSecondsAfterFinished", "delete the job when it has ended");

  if (spec.compilerConfig && spec.compilerConfig->enabled) {
    findings.warn("spec.compilerConfig", "it has no effect yet: the job trains without the compiler");
  }
  if (spec.recovery) findings.warn("spec.recovery", "it has no effect yet: the first failure ends the job");
}

}  // namespace muster::api
