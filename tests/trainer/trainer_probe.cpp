// Takes muster-train's arguments and variables, and writes what that program never shows to probe.safetensors in
// output_dir: the untrained model's `logits` on the evaluation rows, the first step's `loss` and `gradient/<name>`,
// and rank 0's `rows/<step>` with their packed form, such as `ids/<step>`.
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
  Grid grid(group, options.pipelineParallelSize);
  Trainer trainer(options, *device, grid);
  trainer.loadStartingWeights();
  const ShardedModel& model = trainer.model();
  Tensors found;

  if (grid.stageCount() == 1 && !options.masksTokens()) {
    const data::Rows& rows = *trainer.task().evaluation.at(0).rows;
    const data::PackedBatch all = rows.pack(batching::evaluationRows(rows.size(), rows.size(), 1, 0, 0), 0);
    Model::Tape tape;
    found["logits"] = model.stage().forward(all, {}, std::nullopt, tape).rowLogits;
  }

  batching::Plan plan(options, trainer.task().train->size(), grid.replicaCount());
  const float lossScale = options.fp16 ? 256 : 1;
  const at::Tensor totals = trainer.computeGradients(plan.step(plan.start(), grid.replica()), 0,
                                                     device->uploadValues(std::vector{lossScale}), false);
  found["loss"] = totals[RowLoss].add(totals[TokenLoss]);
  for (const auto& [name, gradient] : model.gather(model.parameters().gradients()))
    found["gradient/" + name] = gradient.div(lossScale);

  for (batching::Position position = plan.start(); position.step < plan.lastStep(plan.start());) {
    const batching::Step step = plan.step(position, 0);
    std::vector<int64_t> rows;
    for (const batching::MicroBatch& part : step.microBatches) rows.insert(rows.end(), part.begin(), part.end());
    const data::PackedBatch batch = trainer.task().train->pack(rows, step.epoch);
    const auto keep = [&](const std::string& name, const auto& values) {
      if (!values.empty()) found[name + "/" + std::to_string(position.step)] = device->uploadValues(values);
    };
    keep("rows", rows);
    keep("ids", batch.ids);
    keep("types", batch.typeIds);
    keep("offsets", batch.offsets);
    keep("labels", batch.labels);
    keep("masked_places", batch.maskedPlaces);
    keep("masked_ids", batch.maskedIds);
    position = step.next;
  }

  if (group.rank() == 0) writeSafetensors(Results(options).folder() / "probe.safetensors", found);
  group.leave();
}
