#include <fmt/format.h>

#include <algorithm>

#include "api/checks/checks.h"
#include "api/checks/rules.h"
#include "api/schema.h"
#include "common/text.h"

namespace muster::api {
namespace {

void checkHardware(const Spec& spec, const Catalogue& catalogue, Findings& findings) {
  const std::string& type = spec.instanceType;
  if (type.empty()) {
    if (spec.gpusPerInstance.value_or(0) == 0 && !hasFault(findings, "spec.instanceType")) {
      findings.fault("spec.gpusPerInstance", "the compiler needs a GPU; set this to 1 or more, or set instanceType");
    }
    return;
  }
  if (type == "local") {
    findings.fault("spec.instanceType", "the compiler needs a GPU, and \"local\" has none; use local_gpu");
    return;
  }
  const auto parts = split(withoutMlPrefix(type), '.');
  // local_gpu passes, and a malformed type has no class to judge.
  if (parts.size() != 2 && catalogue.find(type) == nullptr) return;
  if (std::ranges::none_of(catalogue.compilerClasses, [&](const auto& start) { return parts[0].starts_with(start); })) {
    findings.fault(
        "spec.instanceType",
        fmt::format("the compiler does not support the instance class {}; the supported classes start with {}",
                    quote(parts[0]), join(catalogue.compilerClasses, ", ")));
  } else if (spec.gpusPerInstance == 0) {
    findings.fault("spec.gpusPerInstance", "found 0, but the compiler needs a GPU");
  }
}

void checkImage(const Spec& spec, Findings& findings) {
  const auto refuse = [&](const std::string& path, const std::string& image) {
    if (image.empty()) return;
    findings.fault(path, fmt::format("found {}, but the compiler does not run in a custom image; leave it out, or "
                                     "disable compilerConfig",
                                     quote(image)));
  };
  refuse("spec.image", spec.image);
  for (const Json& container : lookup(spec.podTemplate, {"spec", "containers"})) {
    if (lookupText(container, {"name"}) == kTrainerContainer) {
      refuse("spec.podTemplate.spec.containers", lookupText(container, {"image"}));
    }
  }
}

}  // namespace

void checkCompiler(const Spec& spec, const Catalogue& catalogue, Findings& findings) {
  if (!spec.compilerConfig || !spec.compilerConfig->enabled) return;
  checkHardware(spec, catalogue, findings);
  checkImage(spec, findings);
  if (spec.distribution.smdistributed) {
    findings.fault("spec.distribution.smdistributed",
                   "the compiler does not work with smdistributed, even a disabled one; remove the block, or disable "
                   "compilerConfig");
  }
  if (spec.compilerConfig->debug) {
    findings.warn("spec.compilerConfig.debug",
                  "training may be slower; compilation logs go to /opt/ml/output/data/compiler/");
  }
}

}  // namespace muster::api
