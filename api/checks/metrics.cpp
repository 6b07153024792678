// The metrics that a job defines, and what it is expected to reach.
#include <fmt/format.h>
#include <re2/re2.h>

#include "api/checks/checks.h"
#include "api/schema.h"
#include "api/status.h"
#include "common/text.h"

namespace muster::api {
namespace {

// SageMaker's own limits.
constexpr size_t kMaxDefinitions = 40;
constexpr size_t kMaxRegexLength = 500;

void checkDefinition(const std::string& path, const MetricDefinition& definition, Findings& findings) {
  if (definition.name.empty() || definition.name.size() > kMaxMetricNameLength) {
    findings.fault(path + ".name", fmt::format("it must have 1 to {} characters", kMaxMetricNameLength));
  }
  if (definition.regex.size() > kMaxRegexLength) {
    return findings.fault(path + ".regex",
                          fmt::format("it is longer than the limit of {} characters", kMaxRegexLength));
  }
  const RE2 pattern(definition.regex, RE2::Quiet);
  if (!pattern.ok()) {
    findings.fault(path + ".regex", fmt::format("{} is not in RE2's syntax, which has no look-around: {}",
                                                quote(definition.regex), abbreviate(pattern.error(), 120)));
  } else if (pattern.NumberOfCapturingGroups() == 0) {
    findings.fault(path + ".regex",
                   fmt::format("found {}, but it needs a group around the number, as in \"loss=(\\S+)\"",
                               quote(definition.regex)));
  }
}

}  // namespace

void checkMetrics(const Spec& spec, Findings& findings) {
  if (spec.metricDefinitions.size() > kMaxDefinitions) {
    findings.fault("spec.metricDefinitions",
                   fmt::format("found {}, and the limit is {}", spec.metricDefinitions.size(), kMaxDefinitions));
  }
  for (size_t i = 0; i < std::min(spec.metricDefinitions.size(), kMaxDefinitions); ++i) {
    checkDefinition(fmt::format("spec.metricDefinitions[{}]", i), spec.metricDefinitions[i], findings);
  }
  if (spec.expect.size() > kMaxDefinitions) {
    findings.fault("spec.expect",
                   fmt::format("found {} bounds, and the limit is {}", spec.expect.size(), kMaxDefinitions));
  }
  for (const auto& [metric, bounds] : spec.expect) {
    if (metric.size() > kMaxMetricNameLength) {
      findings.fault("spec.expect", fmt::format("no metric's name has more than {} characters", kMaxMetricNameLength));
    } else if (!bounds.min && !bounds.max) {
      findings.fault("spec.expect." + metric, "give min, max or both");
    } else if (bounds.min && bounds.max && *bounds.min > *bounds.max) {
      findings.fault("spec.expect." + metric, fmt::format("min {} is above max {}", *bounds.min, *bounds.max));
    }
  }
}

}  // namespace muster::api
