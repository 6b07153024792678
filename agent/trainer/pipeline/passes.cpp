#include "agent/trainer/pipeline/passes.h"

#include "agent/trainer/dist/gradient_reducer.h"
#include "agent/trainer/pipeline/timetable.h"

namespace muster::trainer {
namespace {

// Asking drains the pipeline and makes the host wait for its GPU.
constexpr int64_t kBatchesBetweenStopChecks = 16;

void sum(Group& group, const at::Tensor& tensor) {
  group.startSum(tensor);
  group.finishSums();
}

// This stage's part of a forward pass. Only the last stage's result has logits.
Signals forward(const ShardedModel& model, const data::PackedBatch& batch, std::optional<RandomKey> randomness,
                Model::Tape& tape) {
  const Model& stage = model.stage();
  const at::Tensor input = stage.isFirst() ? at::Tensor() : model.grid().fromEarlier.receive(model.emptyHidden(batch));
  Signals output = stage.forward(batch, input, randomness, tape);
  if (!stage.isLast()) model.grid().toLater.send(std::exchange(output.hidden, {}));
  return output;
}

class GradientPass {
 public:
  GradientPass(const ShardedModel& model, const Update& update)
      : model_(model),
        update_(update),
        grid_(model.grid()),
        reducer_(grid_.replicas(), model.parameters().gradients(),
                 grid_.replicaCount() > 1 ? update.wireType : at::kFloat),
        totals_(update.lossScale.new_zeros({TotalsSize}, at::kDouble)) {
    int64_t masked = 0;
    for (const batching::MicroBatch& rows : update.step.microBatches) {
      batches_.push_back(update.rows.pack(rows, update.step.epoch));
      masked += std::ssize(batches_.back().maskedIds);
    }
    if (!model.purpose().scoresTokens() || !model.stage().isLast()) return;
    // Every masked token weighs the same, as every row does, however they fall among replicas and micro-batches.
    const at::Tensor count = model.device().uploadValues(std::vector{static_cast<double>(masked)});
    sum(grid_.replicas(), count);
    tokenWeight_ = count.clamp_min(1).reciprocal()[0];
  }

  at::Tensor run() {
    const auto turns = timetable(grid_.stageCount(), std::ssize(batches_));
    for (const auto& [slot, turn] : turns[grid_.stage()]) {
      if (!model_.stage().hasTargets(batches_[turn.microBatch])) continue;
      turn.backward ? runBackward(turn.microBatch) : runForward(turn.microBatch);
    }
    grid_.toLater.finishSends();
    grid_.toEarlier.finishSends();
    reducer_.finish();
    if (const Parameter* words = model_.stage().sharedWords()) sum(*grid_.ends(), words->gradient);
    if (update_.wantsToStop) totals_[StopRequests].add_(1);
    sum(grid_.world(), totals_);
    return totals_;
  }

 private:
  struct InFlight {
    Model::Tape tape;
    Signals gradient;
  };

  void runForward(int64_t index) {
    const data::PackedBatch& batch = batches_[index];
    InFlight& flight = inFlight_[index];
    // Micro-batches are numbered across the replicas, so trading replicas for accumulation keeps the dropout masks.
    const RandomKey randomness = update_.randomness.with((index * grid_.replicaCount()) + grid_.replica());
    const Signals logits = forward(model_, batch, randomness, flight.tape);
    if (model_.stage().isLast()) totals_[TokenCount].add_(std::ssize(batch.ids));
    if (logits.rowLogits.defined()) {
      const double weight = 1.0 / static_cast<double>(update_.step.samples);
      const Loss loss(logits.rowLogits, model_.device().uploadValues(batch.labels));
      totals_[RowLoss].add_(loss.perRow().sum(at::kDouble), weight);
      flight.gradient.rowLogits = loss.logitGradient().mul_(update_.lossScale.mul(weight));
    }
    if (logits.tokenLogits.defined()) {
      const Loss loss(logits.tokenLogits, model_.device().uploadValues(batch.maskedIds));
      totals_[TokenLoss].add_(loss.perRow().sum(at::kDouble).mul(tokenWeight_));
      flight.gradient.tokenLogits = loss.logitGradient().mul_(update_.lossScale.mul(tokenWeight_));
    }
  }

  void runBackward(int64_t index) {
    const Model& stage = model_.stage();
    InFlight flight = std::move(inFlight_.extract(index).mapped());
    if (!stage.isLast()) flight.gradient.hidden = grid_.fromLater.receive(model_.emptyHidden(batches_[index]));
    const at::Tensor gradient = stage.backward(flight.gradient, std::move(flight.tape), [&](int64_t offset) {
      if (index + 1 == std::ssize(batches_)) reducer_.finalFrom(offset);
    });
    if (!stage.isFirst()) grid_.toEarlier.send(gradient);
  }

  const ShardedModel& model_;
  const Update& update_;
  Grid& grid_;
  GradientReducer reducer_;
  at::Tensor totals_;
  at::Tensor tokenWeight_;
  std::vector<data::PackedBatch> batches_;
  std::map<int64_t, InFlight> inFlight_;
};

// Adds to the sums of the loss, the right answers and all answers.
at::Tensor tally(const at::Tensor& sums, const at::Tensor& logits, const at::Tensor& labels) {
  at::Tensor predictions = predictionsOf(logits);
  sums[0].add_(Loss(logits, labels).perRow().sum(at::kDouble));
  sums[1].add_(predictions.eq(labels).sum());
  sums[2].add_(labels.numel());
  return predictions;
}

}  // namespace

at::Tensor computeGradients(const ShardedModel& model, const Update& update) {
  return GradientPass(model, update).run();
}

Predictions predict(const ShardedModel& model, const data::Rows& rows, int64_t batchSize,
                    const std::function<bool()>& wantsToStop) {
  Grid& grid = model.grid();
  Device& device = model.device();
  Predictions result{.batches = batching::evaluationBatches(rows.size(), batchSize, grid.replicaCount())};
  // Each row is filled in by the one rank that has it and is zero on the others, so a sum collects them exactly.
  const at::Tensor ofRows = model.parameters().values().new_zeros({model.purpose().scoresRows() ? rows.size() : 1});
  const at::Tensor sums = ofRows.new_zeros({2, 3}, at::kDouble);
  for (int64_t index = 0; index < result.batches; ++index) {
    if (wantsToStop && index % kBatchesBetweenStopChecks == 0) {
      grid.toLater.finishSends();
      const at::Tensor requests = ofRows.new_full({1}, wantsToStop() ? 1 : 0);
      sum(grid.world(), requests);
      if (requests.item<float>() > 0) throw Interrupted();
    }
    const auto own = batching::evaluationRows(rows.size(), batchSize, grid.replicaCount(), grid.replica(), index);
    const data::PackedBatch batch = rows.pack(own, 0);
    if (!model.stage().hasTargets(batch)) continue;
    Model::Tape tape;
    const Signals logits = forward(model, batch, std::nullopt, tape);
    if (logits.rowLogits.defined()) {
      ofRows.index_copy_(0, device.uploadValues(own),
                         tally(sums[0], logits.rowLogits, device.uploadValues(batch.labels)));
    }
    if (logits.tokenLogits.defined()) tally(sums[1], logits.tokenLogits, device.uploadValues(batch.maskedIds));
  }
  grid.toLater.finishSends();
  sum(grid.world(), ofRows);
  sum(grid.world(), sums);

  const at::Tensor means = sums.div(sums.slice(1, 2).clamp_min(1)).cpu();
  const auto mean = means.accessor<double, 2>();
  result.rowLoss = mean[0][0];
  result.rowAccuracy = mean[0][1];
  result.tokenLoss = mean[1][0];
  result.tokenAccuracy = mean[1][1];
  result.maskedTokens = sums[1][2].item<int64_t>();
  if (model.purpose().scoresRows()) {
    const at::Tensor onHost = ofRows.cpu();
    result.ofRows.assign(onHost.data_ptr<float>(), onHost.data_ptr<float>() + onHost.numel());
  }
  return result;
}

}  // namespace muster::trainer
