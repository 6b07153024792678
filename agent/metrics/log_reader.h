// Picks progress and metrics out of the output of a program that knows nothing of Muster.
#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "agent/metrics/worker_report.h"
#include "api/training_job.h"

namespace re2 {
class RE2;
}

namespace muster::agent {

// A job's metricDefinitions. Matching takes time in proportion to the line, whatever the expression.
class MetricPatterns {
 public:
  explicit MetricPatterns(const std::vector<api::MetricDefinition>& definitions);

  // Whether it changed the report.
  bool read(std::string_view line, WorkerReport& report) const;

 private:
  std::vector<std::pair<std::string, std::shared_ptr<const re2::RE2>>> patterns_;
};

// One worker's tqdm bars, and the log lines of Transformers' Trainer in versions 4 and 5.
class TransformersLog {
 public:
  // Whether it changed the report.
  bool read(std::string_view line, WorkerReport& report);

 private:
  bool readAnnouncement(std::string_view line, WorkerReport& report);
  bool readBar(std::string_view line, WorkerReport& report);
  bool readFigures(std::string_view line, WorkerReport& report);

  double epochs_ = 0, batchSize_ = 0, totalSteps_ = 0;
  bool isTrainer_ = false;
  bool hasBar_ = false;
};

// Adds the figures of Transformers' result files in `folder`, unless they are older than `since`.
void readResultFiles(const std::filesystem::path& folder, std::filesystem::file_time_type since, WorkerReport& report);

}  // namespace muster::agent
