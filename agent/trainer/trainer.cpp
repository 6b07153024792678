#include "agent/trainer/trainer.h"

#include <spdlog/fmt/fmt.h>

#include <deque>
#include <stdexcept>

#include "agent/trainer/checkpoint/pretrained.h"
#include "agent/trainer/dist/gradient_reducer.h"
#include "agent/trainer/hub/model_files.h"
#include "agent/trainer/kernels/cuda_module.h"
#include "agent/trainer/optim/adamw.h"
#include "agent/trainer/optim/schedule.h"
#include "common/files.h"
#include "common/text.h"

namespace muster::trainer {
namespace {

// What the seed is used for, besides the order of the samples.
enum RandomUse { InitialWeights, DropoutMasks };

RandomKey randomnessFor(RandomUse use, const api::TrainerOptions& options) {
  return RandomKey{static_cast<uint64_t>(options.seed)}.with(use);
}

// The models that a job names, each at the one revision that rank 0 found.
class Sources {
 public:
  Sources(const api::TrainerOptions& options, Group& group) : options_(options), group_(group) {}

  hub::ModelFiles& operator[](const std::string& name) {
    if (const auto known = files_.find(name); known != files_.end()) return known->second;
    const std::string commit =
        group_.fromFirstRank([&] { return hub::resolveCommit(name, options_.modelRevision, settings_); });
    const bool isModel = name == (options_.modelNameOrPath.empty() ? options_.configName : options_.modelNameOrPath);
    if (isModel && !commit.empty()) reportModelRevision(commit);
    return files_.try_emplace(name, name, commit, settings_).first->second;
  }

 private:
  const api::TrainerOptions& options_;
  Group& group_;
  hub::Settings settings_ = hub::Settings::fromEnvironment();
  std::map<std::string, hub::ModelFiles> files_;
};

at::ScalarType computeType(const api::TrainerOptions& options, const Device& device) {
  const at::ScalarType type = options.fp16 ? at::kHalf : options.bf16 ? at::kBFloat16 : at::kFloat;
  if (!device.supports(type)) {
    throw std::runtime_error(
        fmt::format("bf16 needs an Ampere or later GPU, and this is {}; use fp16", device.description()));
  }
  return type;
}

// Ranks that read different files would wait for each other for ever, or silently train on different data.
void requireSameJob(Group& group, const data::Task& task, const Parameters& parameters) {
  std::string mine = fmt::format("{} weights, {} outputs, {} rows to train on", parameters.values().numel(),
                                 task.outputCount(), task.train.size());
  for (const data::EvaluationSet& set : task.evaluation) mine += fmt::format(", {} to evaluate", set.rows.size());
  if (const std::string first = group.fromFirstRank([&] { return mine; }); first != mine) {
    throw std::runtime_error(fmt::format("rank {} has {}, but rank 0 has {}; all ranks need the same model and data",
                                         group.rank(), mine, first));
  }
}

int64_t globalRows(const Plan::Step& step, const data::Batches& batches) {
  int64_t rows = 0;
  for (int64_t batch = step.firstBatch; batch < step.endBatch; ++batch) rows += batches.globalSize(batch);
  return rows;
}

// A step whose figures are still on their way from the device.
struct PendingStep {
  StepResult result;
  std::unique_ptr<Download> figures;  // computeGradients' result, then the optimizer's state.
};

StepResult completed(const PendingStep& pending) {
  const std::vector<at::Tensor>& figures = pending.figures->get();
  const UpdateState update = AdamW::readState(figures[1]);
  StepResult result = pending.result;
  result.loss = figures[0][0].item<double>();
  result.tokens = figures[0][1].item<int64_t>();
  result.gradientNorm = update.gradientNorm;
  // Only a loss scale that can still fall explains an overflow.
  if (update.usedLossScale <= kLeastLossScale && (update.skipped || !std::isfinite(result.loss))) {
    throw std::runtime_error(fmt::format("non-finite {} at step {}; try a lower learning_rate, and check the labels",
                                         std::isfinite(result.loss) ? "gradient" : "loss", result.step));
  }
  if (update.skipped) {
    logInfo(
        fmt::format("step {} overflowed fp16 and is skipped; the loss scale is now {}", result.step, update.lossScale));
  }
  return result;
}

}  // namespace

std::unique_ptr<Device> openDevice(const Launch& launch) {
  if (!launch.useGpu) return openCpuDevice();
  const auto open = reinterpret_cast<decltype(&musterOpenCudaDevice)>(cudaModuleFunction("musterOpenCudaDevice"));
  return std::unique_ptr<Device>(open(launch.localRank));
}

Trainer::Trainer(const api::TrainerOptions& options, Device& device, Group& group)
    : options_(options), device_(device), group_(group) {
  const at::ScalarType type = computeType(options, device);
  Sources sources(options, group);
  ModelConfig config = readModelConfig(sources[options.configSource()].require("config.json"), options.configOverrides);
  tokenizer_.emplace(sources[options.tokenizerSource()].folderWith(data::kTokenizerFiles));
  if (tokenizer_->vocabularySize() > config.vocabularySize) {
    throw std::runtime_error(fmt::format("the tokenizer of {} has {} tokens, and the model's vocab_size is only {}",
                                         options.tokenizerSource(), tokenizer_->vocabularySize(),
                                         config.vocabularySize));
  }
  task_ = data::loadTask(options, *tokenizer_, config.positions, config.labels);
  if (options.doTrain) {
    const int64_t batchesPerEpoch = batchesOf(0).count();
    if (batchesPerEpoch == 0) {
      throw std::runtime_error(fmt::format("dataloader_drop_last leaves nothing of {} rows in batches of {}",
                                           task_.train.size(), options.perDeviceTrainBatchSize * group.size()));
    }
    plan_.emplace(batchesPerEpoch, options.gradientAccumulationSteps, options.numTrainEpochs, options.maxSteps);
  }
  model_.emplace(device, std::move(config), task_.outputCount(), type);
  const Parameters& parameters = model_->parameters();
  requireSameJob(group, task_, parameters);

  // Only rank 0 reads the weights: one download serves the job, and the ranks cannot start apart.
  hub::ModelFiles* pretrained = options.modelNameOrPath.empty() ? nullptr : &sources[options.modelNameOrPath];
  if (group.rank() == 0) {
    const std::vector<std::string> random = loadWeights(
        parameters, model_->config(), pretrained ? pretrained->weights() : std::vector<std::filesystem::path>(),
        options.ignoreMismatchedSizes, randomnessFor(InitialWeights, options));
    if (pretrained == nullptr) {
      logInfo("starting from random weights");
    } else if (!random.empty()) {
      (options.doTrain ? logInfo : logWarning)(
          fmt::format("{} tensors start from random weights: {}", random.size(), abbreviate(join(random, ", "), 400)));
    }
  }
  group.broadcastFromFirstRank(parameters.values());
  parameters.refreshRounded();
}

data::Batches Trainer::batchesOf(int64_t epoch) const {
  return data::Batches::forTraining(task_.train.size(),
                                    {group_.rank(), group_.size(), options_.perDeviceTrainBatchSize}, options_.seed,
                                    epoch, options_.dataloaderDropLast);
}

at::Tensor Trainer::computeGradients(int64_t step, const data::Batches& batches, const at::Tensor& lossScale) {
  const Plan::Step share = plan().step(step);
  // Every row weighs the same, however the rows fall among ranks and micro-batches.
  const double rowWeight = 1.0 / static_cast<double>(globalRows(share, batches));
  const at::Tensor gradientScale = lossScale.mul(rowWeight);
  const RandomKey stepRandomness = randomnessFor(DropoutMasks, options_).with(step);
  GradientReducer reducer(group_, model_->parameters().gradients());
  at::Tensor totals = lossScale.new_zeros({2});

  for (int64_t index = share.firstBatch; index < share.endBatch; ++index) {
    const data::PackedBatch batch = task_.train.pack(batches.rows(index));
    if (batch.size() == 0) continue;
    // Micro-batches are numbered across the ranks, so trading ranks for accumulation keeps the dropout masks.
    const int64_t microBatch = (index - share.firstBatch) * group_.size() + group_.rank();
    Classifier::Tape tape;
    const Loss loss(model_->forward(batch, stepRandomness.with(microBatch), tape), device_.uploadValues(batch.labels));
    totals[0].add_(loss.perRow.sum(), rowWeight);
    totals[1].add_(std::ssize(batch.ids));
    model_->backward(loss.logitGradient.mul(gradientScale), std::move(tape), [&](int64_t offset) {
      if (index + 1 == share.endBatch) reducer.finalFrom(offset);
    });
  }
  reducer.finalFrom(0);
  group_.startSum(totals);
  group_.finishSums();
  return totals;
}

History Trainer::train() {
  const int64_t total = plan().totalSteps();
  const int64_t warmup = options_.warmupStepCount(total);
  AdamW optimizer(device_, model_->parameters(),
                  {.beta1 = options_.adamBeta1,
                   .beta2 = options_.adamBeta2,
                   .epsilon = options_.adamEpsilon,
                   .weightDecay = options_.weightDecay,
                   .maxGradientNorm = options_.maxGradNorm,
                   .dynamicLossScale = options_.fp16});
  logInfo(fmt::format("training on {} rows for {} steps; ranks: {}; {}", task_.train.size(), total, group_.size(),
                      device_.description()));

  Progress progress(total, options_.loggingSteps);
  std::optional<data::Batches> batches;
  std::deque<PendingStep> pending;
  for (int64_t step = 0; step < total; ++step) {
    const Plan::Step share = plan().step(step);
    if (share.firstBatch == 0) batches = batchesOf(share.epoch);
    const double rate = options_.learningRate * linearSchedule(step, warmup, total);
    const at::Tensor totals = computeGradients(step, *batches, optimizer.lossScale());
    optimizer.step(rate);

    pending.push_back(
        {{.step = step + 1, .epoch = share.epochsDone, .learningRate = rate, .samples = globalRows(share, *batches)},
         device_.download({totals, optimizer.state()})});
    // The host waits for a step's figures only when the device has the next step to get on with.
    const size_t mayStayPending = step + 1 < total ? 1 : 0;
    while (!pending.empty() && (pending.size() > mayStayPending || pending.front().figures->ready())) {
      progress.record(completed(pending.front()));
      pending.pop_front();
    }
  }
  if (AdamW::readState(optimizer.state().cpu()).appliedUpdates == 0) {
    throw std::runtime_error("every step overflowed fp16, so nothing was learnt; train for more steps, or use bf16");
  }
  return progress.history();
}

Evaluation Trainer::evaluate(const data::EvaluationSet& set) {
  const Stopwatch stopwatch;
  const int64_t rowCount = set.rows.size();
  const auto batches =
      data::Batches::forEvaluation(rowCount, {group_.rank(), group_.size(), options_.perDeviceEvalBatchSize});
  // Each row is filled in by the one rank that has it and is zero on the others, so a sum collects them exactly.
  const at::Tensor table = model_->parameters().values().new_zeros({2, rowCount});
  for (int64_t index = 0; index < batches.count(); ++index) {
    const std::vector<int64_t> rows = batches.rows(index);
    if (rows.empty()) continue;
    const data::PackedBatch batch = set.rows.pack(rows);
    const at::Tensor logits = model_->predict(batch);
    const at::Tensor places = device_.uploadValues(rows);
    table[0].index_copy_(0, places, predictionsOf(logits));
    table[1].index_copy_(0, places, Loss(logits, device_.uploadValues(batch.labels)).perRow);
  }
  group_.startSum(table);
  group_.finishSums();

  const at::Tensor collected = table.cpu();
  const auto loss = collected[1].mean(at::kDouble).item<double>();
  if (!std::isfinite(loss)) throw std::runtime_error("non-finite loss in evaluation: the model's outputs overflow");
  Metrics scores = task_.score(set, {collected.data_ptr<float>(), static_cast<size_t>(rowCount)});
  scores["loss"] = loss;
  return {set.keySuffix, rowCount, batches.count(), stopwatch.seconds(), std::move(scores)};
}

void Trainer::save(const std::filesystem::path& folder) const {
  // The weights first: they are what a full disk refuses, and an earlier model then stays whole.
  saveWeights(model_->parameters(), folder / "model.safetensors");
  tokenizer_->save(folder);
  writeFileAtomically(folder / "config.json", classifierConfigText(model_->config(), task_.labelNames));
}

void runJob(const api::TrainerOptions& options, Device& device, Group& group) {
  std::optional<Results> results;
  if (group.rank() == 0) results.emplace(options);
  Trainer trainer(options, device, group);

  if (options.doTrain) {
    const History history = trainer.train();
    if (results) {
      trainer.save(results->folder());
      results->writeTraining(history, trainer.task().train.size(), group.size());
      logInfo("saved the model in " + results->folder().string());
    }
  }
  if (options.doEval) {
    std::vector<Evaluation> evaluations;
    for (const data::EvaluationSet& set : trainer.task().evaluation) evaluations.push_back(trainer.evaluate(set));
    if (results) results->writeEvaluation(evaluations);
  }
  if (results) {
    logInfo("results: " + results->all());
    reportMetrics(results->all());
  }
}

}  // namespace muster::trainer
