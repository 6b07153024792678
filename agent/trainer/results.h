// The result files of Transformers' example scripts, with the same keys and meanings.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "agent/trainer/progress.h"
#include "api/trainer_options.h"

namespace muster::trainer {

struct Evaluation {
  std::string keySuffix;
  int64_t samples = 0;
  int64_t batches = 0;
  double seconds = 0;
  Metrics scores;  // With "loss", and without the "eval_" prefix.
};

class Results {
 public:
  // Creates the output folder and proves that it can be written, so that no training is wasted.
  explicit Results(const api::TrainerOptions& options);

  const std::filesystem::path& folder() const { return folder_; }

  // Each writes its own file and all_results.json.
  void writeTraining(const History& history, int64_t rows, int worldSize);
  void writeEvaluation(const std::vector<Evaluation>& evaluations);

  // The content of all_results.json.
  std::string all() const;

 private:
  const api::TrainerOptions& options_;
  std::filesystem::path folder_;
  std::optional<double> epoch_;
  Json all_ = Json::object();
};

}  // namespace muster::trainer
