// What a worker says of its progress, in lines of the form {"muster":{...}} on its standard output.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "api/status.h"

namespace muster::agent {

// The latest value of everything that one worker has reported.
class WorkerReport {
 public:
  // False, and no change, if the line is not a report.
  bool read(std::string_view line);

  // By its name in the line, such as "loss".
  std::optional<double> value(const std::string& name) const;
  // Nothing before the first step is announced.
  std::optional<api::Progress> progress() const;

  std::map<std::string, double> metrics;
  std::string modelRevision;

 private:
  std::map<std::string, double> values_;
  double typicalStepSeconds_ = 0;
};

}  // namespace muster::agent
