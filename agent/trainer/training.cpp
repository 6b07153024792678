#include "agent/trainer/training.h"

#include <spdlog/fmt/fmt.h>

#include <random>

#include "agent/trainer/batching/schedule.h"
#include "agent/trainer/stop_signal.h"
#include "common/text.h"

namespace muster::trainer {
namespace {

namespace fs = std::filesystem;

std::string newRunId() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

bool seeksBest(const api::TrainerOptions& options) {
  return options.loadBestModelAtEnd || options.earlyStoppingPatience || options.saveStrategy == "best";
}

void checkBestMetric(const api::TrainerOptions& options, const std::vector<std::string>& known) {
  if (!seeksBest(options) || std::ranges::find(known, options.metricForBestModel) != known.end()) return;
  throw std::runtime_error(
      fmt::format("metric_for_best_model is {}, and this task has {}", options.metricForBestModel, join(known, ", ")));
}

// Positive if `value` is better.
double gainOver(double best, double value, const api::TrainerOptions& options) {
  const auto has = [&](const char* word) { return options.metricForBestModel.find(word) != std::string::npos; };
  return options.greaterIsBetter.value_or(!has("loss") && !has("mse") && !has("perplexity")) ? value - best
                                                                                             : best - value;
}

std::map<std::string, std::string> parametersOf(const Fingerprint& job) {
  std::map<std::string, std::string> parameters;
  for (const auto& [name, value] : job.settings.items()) {
    if (!value.is_null()) parameters[name] = value.is_string() ? value.get<std::string>() : toText(value);
  }
  return parameters;
}

void checkFinite(const StepResult& result, const UpdateState& update) {
  // Only a loss scale explains an overflow.
  if (update.usedLossScale <= kLeastLossScale && (update.skipped || !std::isfinite(result.loss()))) {
    throw std::runtime_error(fmt::format("non-finite {} at step {}; try a lower learning_rate, and check the labels",
                                         std::isfinite(result.loss()) ? "gradient" : "loss", result.step));
  }
  if (update.skipped) {
    logInfo(
        fmt::format("step {} overflowed fp16 and is skipped; the loss scale is now {}", result.step, update.lossScale));
  }
}

}  // namespace

Training::Training(Trainer& trainer, Results* results)
    : trainer_(trainer),
      options_(trainer.options()),
      model_(trainer.model()),
      grid_(model_.grid()),
      plan_(options_, trainer.task().train->size(), grid_.replicaCount()),
      optimizer_(model_.makeOptimizer()) {
  checkBestMetric(options_, trainer.scoreNames());
  if (results != nullptr) checkpoints_.emplace(options_, results->folder());
  start();
  lastStep_ = plan_.lastStep(state_.position);
  if (results == nullptr) return;
  reporters_.emplace(options_, reporting::Run{.id = state_.runId,
                                              .outputFolder = results->folder(),
                                              .resumedStep = state_.position.step,
                                              .earlier = state_.history.log,
                                              .parameters = parametersOf(state_.fingerprint)});
}

void Training::start() {
  const Fingerprint job =
      fingerprintOf(options_, trainer_.task().train->fingerprint(), plan_.fullBatch(), grid_.replicaCount());
  const std::optional<CheckpointFolder> checkpoint = checkpoints_ ? checkpoints_->findStart(job) : std::nullopt;
  const std::string shared = grid_.world().fromFirstRank([&] {
    if (!checkpoint) return std::string();
    Json state = encodeState(checkpoint->state());
    state["log"].clear();  // It may be long, and only rank 0 keeps it.
    return toText(state);
  });
  if (shared.empty()) {
    state_ = {
        .runId = newRunId(), .origin = options_.resumeFromCheckpoint, .fingerprint = job, .position = plan_.start()};
    return trainer_.loadStartingWeights();
  }

  state_ = checkpoint ? checkpoint->state() : decodeState(Json::parse(shared));
  const fs::path folder = checkpoint ? checkpoint->path() : fs::path();
  const std::vector<std::string> changes = job.changesSince(state_.fingerprint);
  logInfo(fmt::format("resuming from {}, after {} samples", folder.string(), state_.position.consumedSamples));
  if (!changes.empty()) logWarning("the job has changed: " + join(changes, "; "));
  load(folder / kWeightsFile, model_.parameters().values());
  load(folder / kMeansFile, optimizer_.means());
  load(folder / kSquaresFile, optimizer_.squares());

  const auto same = [&](const char* name) { return job.settings[name] == lookup(state_.fingerprint.settings, {name}); };
  UpdateState update = Optimizer::readState(optimizer_.state().cpu());
  if (same("fp16") && same("loss_scale")) update = {.lossScale = state_.lossScale, .finiteRun = state_.finiteRun};
  update.appliedUpdates = state_.appliedUpdates;
  optimizer_.setState(update);
  if (!changes.empty()) state_.evaluationsWithoutGain = 0;
  // The best of another run is in another folder, or by another measure.
  const std::string& origin = options_.resumeFromCheckpoint;
  const bool branched = !origin.empty() && origin != "true" && origin != state_.origin;
  if (branched || !same("metric_for_best_model") || !same("greater_is_better") || !same("load_best_model_at_end"))
    state_.best.reset();
  state_.fingerprint = job;
  state_.origin = origin;
}

void Training::load(const fs::path& file, const at::Tensor& buffer) const {
  std::optional<SafetensorsFile> stored;
  model_.scatter(buffer, [&](const Slot& slot) {
    if (!stored) stored.emplace(file);
    if (!stored->entries().contains(slot.name) || stored->entries().at(slot.name).shape != slot.shape) {
      throw std::runtime_error(c10::str(file.string(), " is of another model: it has no ", slot.name, " of shape ",
                                        at::IntArrayRef(slot.shape)));
    }
    return stored->read(slot.name);
  });
}

bool Training::run() {
  logInfo(fmt::format("training on {} rows for {} steps; ranks: {}; {}", trainer_.task().train->size(), lastStep_,
                      grid_.world().size(), model_.device().description()));
  {
    const StopSignal stopSignal;
    progress_.emplace(state_.history, state_.position.step, lastStep_, plan_.epochsDone(state_.position));
    if (options_.evalOnStart && state_.history.sinceStart.steps == 0) evaluate(/*competes=*/false);
    while (state_.position.step < lastStep_ && !stoppedEarly() && !stopping_) step();
    if (checkpoints_) checkpoints_->finishSaving();
  }
  if (state_.position.step < lastStep_ && !stoppedEarly()) return false;
  if (stoppedEarly()) {
    logInfo(fmt::format("stopping early: {} has not improved in {} evaluations", options_.metricForBestModel,
                        state_.evaluationsWithoutGain));
  }
  if (state_.history.sinceStart.steps > 0 && Optimizer::readState(optimizer_.state().cpu()).appliedUpdates == 0) {
    throw std::runtime_error("every step overflowed fp16, so nothing was learnt; train for more steps, or use bf16");
  }
  if (options_.loadBestModelAtEnd && state_.best && state_.best->step != state_.position.step) loadBest();
  return true;
}

void Training::step() {
  const int64_t index = state_.position.step;
  const batching::Step step = plan_.step(state_.position, grid_.replica());
  const double rate = batching::learningRate(options_, index, lastStep_);
  const at::Tensor totals = trainer_.computeGradients(step, index, optimizer_.lossScale(), StopSignal::received() != 0);
  optimizer_.step(rate);

  state_.position = step.next;
  const int64_t earlierBatch = std::exchange(state_.lastGlobalBatch, step.globalBatch);
  const bool resized = options_.evalOnBatchSizeChange && earlierBatch != 0 && earlierBatch != step.globalBatch;
  const bool last = step.next.step == lastStep_;
  const bool evaluates =
      resized || isDue(options_.evalStrategy, options_.evalSteps, step) || (last && seeksBest(options_));
  const bool saves = resized || isDue(options_.saveStrategy, options_.saveSteps, step);
  pending_.push_back({.result = {.step = step.next.step,
                                 .epoch = step.epochsDone,
                                 .learningRate = rate,
                                 .samples = step.samples,
                                 .consumedSamples = step.next.consumedSamples,
                                 .globalBatch = step.globalBatch},
                      .logs = isDue(options_.loggingStrategy, options_.loggingSteps, step) ||
                              (options_.loggingFirstStep && index == plan_.start().step),
                      .figures = model_.device().download({totals, optimizer_.state()})});
  // The host waits for a step's figures only when a GPU has the next step to get on with. All ranks wait at the same
  // step, because the figures say whether to stop.
  complete(evaluates || saves || last || model_.device().location().is_cpu() ? 0 : 1);
  if (stopping_) complete(0);

  const bool best = evaluates && evaluate(seeksBest(options_));
  const bool keepsBest = best && (options_.loadBestModelAtEnd || options_.saveStrategy == "best");
  if (saves || keepsBest || stopping_ || ((last || stoppedEarly()) && options_.saveStrategy != "no")) save();
  if (checkpoints_) checkpoints_->checkSaving();
}

bool Training::isDue(const std::string& strategy, double interval, const batching::Step& step) const {
  if (strategy == "epoch") return step.endsEpoch;
  return strategy == "steps" && step.next.step % api::stepInterval(interval, lastStep_) == 0;
}

void Training::complete(size_t mayStayPending) {
  for (; pending_.size() > mayStayPending; pending_.pop_front()) {
    PendingStep& pending = pending_.front();
    const std::vector<at::Tensor>& figures = pending.figures->get();
    const auto totals = figures[0].accessor<double, 1>();
    const UpdateState update = Optimizer::readState(figures[1]);
    StepResult& result = pending.result;
    result.rowLoss = totals[RowLoss];
    result.tokenLoss = totals[TokenLoss];
    result.tokens = std::llround(totals[TokenCount]);
    result.gradientNorm = update.gradientNorm;
    checkFinite(result, update);
    stopping_ |= totals[StopRequests] > 0;
    progress_->record(result, pending.logs);
    if (!pending.logs) continue;
    const bool twoLosses = model_.purpose().scoresRows() && model_.purpose().scoresTokens();
    log(progress_->takeEntry(result, twoLosses, options_.outputLog));
  }
}

void Training::log(const reporting::Entry& entry) {
  if (!reporters_) return;
  state_.history.log.push_back(entry);
  reporters_->log(entry);
}

bool Training::evaluate(bool competes) {
  Metrics figures = trainer_.evaluate();
  figures["epoch"] = plan_.epochsDone(state_.position);
  logInfo(fmt::format("evaluation at step {}: {}", state_.position.step, toText(figures)));
  reportMetrics(toText(figures));
  log({state_.position.step, figures});
  if (!competes) return false;
  const double value = figures.at(options_.metricForBestModel);
  const double gain = state_.best ? gainOver(state_.best->metric, value, options_) : INFINITY;
  const bool best = gain > 0 && std::isfinite(value);
  state_.evaluationsWithoutGain =
      best && gain > options_.earlyStoppingThreshold ? 0 : state_.evaluationsWithoutGain + 1;
  if (best) state_.best = {.metric = value, .step = state_.position.step};
  return best;
}

bool Training::stoppedEarly() const {
  return options_.earlyStoppingPatience && state_.evaluationsWithoutGain >= *options_.earlyStoppingPatience;
}

void Training::save() {
  // Before the next copy is made, so that the host holds only one.
  if (checkpoints_) checkpoints_->finishSaving();
  Tensors weights = model_.gather(model_.parameters().values());
  Tensors means = model_.gather(optimizer_.means());
  Tensors squares = model_.gather(optimizer_.squares());
  if (!checkpoints_) return;
  const UpdateState update = Optimizer::readState(optimizer_.state().cpu());
  state_.lossScale = update.lossScale;
  state_.finiteRun = update.finiteRun;
  state_.appliedUpdates = update.appliedUpdates;
  checkpoints_->save(state_, [=, this](const fs::path& folder) {
    trainer_.save(folder, weights);
    writeSafetensors(folder / kMeansFile, means);
    writeSafetensors(folder / kSquaresFile, squares);
  });
}

void Training::loadBest() {
  const fs::path folder = checkpoints_ ? checkpoints_->pathOf(state_.best->step) : fs::path();
  try {
    if (checkpoints_) CheckpointFolder(folder).verify();
  } catch (const DamagedCheckpoint& damage) {
    throw std::runtime_error("cannot load the best model from " + folder.string() + ": " + damage.what());
  }
  logInfo(fmt::format("the best model is that of step {}, with {} {}", state_.best->step, options_.metricForBestModel,
                      state_.best->metric));
  load(folder / kWeightsFile, model_.parameters().values());
}

Metrics Training::figures() const {
  const Sums& all = state_.history.sinceStart;
  const auto rows = static_cast<double>(trainer_.task().train->size());
  // Transformers counts the samples that were planned.
  const bool byEpochs = !options_.maxSteps && !stoppedEarly() && options_.initConsumedSamples == 0;
  Metrics figures = {
      {"epoch", plan_.epochsDone(state_.position)}, {"train_samples", rows}, {"train_loss", all.meanLoss()}};
  const double samples = byEpochs ? rows * options_.numTrainEpochs : static_cast<double>(all.samples);
  for (const auto& [name, value] : speeds(state_.history.seconds, samples, all.steps)) figures["train_" + name] = value;
  return figures;
}

}  // namespace muster::trainer
