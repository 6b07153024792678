// Takes muster-train's arguments and variables, and writes what that program never shows to probe.safetensors in
// output_dir: the untrained model's `logits` on the evaluation rows, the first step's `loss` and `gradient/<name>`,
// and rank 0's `rows/<step>`.
#include <iostream>

#include "agent/trainer/checkpoint/safetensors.h"
#include "agent/trainer/trainer.h"

int main(int argc, char** argv) {
  using namespace muster;
  using namespace muster::trainer;

  api::Findings findings;
  const api::TrainerOptions options =
      api::parseTrainerOptions(api::hyperparametersFromArguments({argv + 1, argv + argc}, findings), "", findings);
  for (const api::Finding& fault : findings.faults) std::cerr << fault.text() << '\n';
  if (!findings.ok()) return 2;
  const Launch launch = Launch::fromEnvironment();
  startLogging(launch.rank);
  const std::unique_ptr<Device> device = openDevice(launch);
  Group group(launch);
  Trainer trainer(options, *device, group);
  std::map<std::string, at::Tensor> found;

  const data::Dataset& evaluation = trainer.task().evaluation.at(0).rows;
  const auto everyRow = data::Batches::forEvaluation(evaluation.size(), {.batchSize = evaluation.size()});
  found["logits"] = trainer.model().predict(evaluation.pack(everyRow.rows(0)));

  const float lossScale = options.fp16 ? 256 : 1;
  found["loss"] = trainer.computeGradients(0, trainer.batchesOf(0), device->uploadValues(std::vector{lossScale}))[0];
  for (const NamedTensor& tensor : trainer.model().parameters().named()) {
    found["gradient/" + tensor.name] = tensor.gradient.div(lossScale);
  }

  for (int64_t step = 0; step < trainer.plan().totalSteps(); ++step) {
    const Plan::Step share = trainer.plan().step(step);
    const data::Batches batches = trainer.batchesOf(share.epoch);
    std::vector<int64_t> rows;
    for (int64_t batch = share.firstBatch; batch < share.endBatch; ++batch) {
      std::ranges::copy(batches.rows(batch), std::back_inserter(rows));
    }
    found["rows/" + std::to_string(step)] = device->uploadValues(rows);
  }

  if (group.rank() == 0) writeSafetensors(Results(options).folder() / "probe.safetensors", found);
  group.leave();
}
