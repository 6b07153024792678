// One rank of a fine-tuning job. Every rank makes the same calls in the same order.
#pragma once

#include <memory>
#include <optional>

#include "agent/trainer/data/sample_order.h"
#include "agent/trainer/data/task.h"
#include "agent/trainer/dist/group.h"
#include "agent/trainer/models/classifier.h"
#include "agent/trainer/plan.h"
#include "agent/trainer/results.h"

namespace muster::trainer {

std::unique_ptr<Device> openDevice(const Launch& launch);

class Trainer {
 public:
  // Fetches and loads the model and the data. Afterwards all ranks have the same weights.
  Trainer(const api::TrainerOptions& options, Device& device, Group& group);

  const data::Task& task() const { return task_; }
  const Classifier& model() const { return *model_; }

  // From here to train, do_train must be set.
  const Plan& plan() const { return *plan_; }
  data::Batches batchesOf(int64_t epoch) const;

  // Leaves in the model the gradient of one step's mean loss over all ranks, times `lossScale`.
  // Returns that loss and the step's number of tokens, on the device.
  at::Tensor computeGradients(int64_t step, const data::Batches& batches, const at::Tensor& lossScale);

  History train();
  Evaluation evaluate(const data::EvaluationSet& set);

  // Writes a Hugging Face model folder.
  void save(const std::filesystem::path& folder) const;

 private:
  const api::TrainerOptions& options_;
  Device& device_;
  Group& group_;
  std::optional<data::Tokenizer> tokenizer_;
  data::Task task_;
  std::optional<Plan> plan_;
  std::optional<Classifier> model_;
};

// Does what the options ask: trains, saves, evaluates and writes the results.
void runJob(const api::TrainerOptions& options, Device& device, Group& group);

}  // namespace muster::trainer
