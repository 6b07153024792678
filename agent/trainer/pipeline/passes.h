// Runs micro-batches through the stages: forward and backward for a weight update, or forward only. Every rank makes
// the same calls.
#pragma once

#include "agent/trainer/batching/plan.h"
#include "agent/trainer/pipeline/sharded_model.h"

namespace muster::trainer {

// The elements of computeGradients' result. Each loss is a mean over the whole global batch.
enum Total { RowLoss, TokenLoss, TokenCount, StopRequests, TotalsSize };

struct Update {
  const data::Rows& rows;
  const batching::Step& step;
  RandomKey randomness;
  at::Tensor lossScale;
  at::ScalarType wireType = at::kFloat;  // Of the gradients between replicas.
  bool wantsToStop = false;
};

// Leaves in every stage the gradient of the update's loss, times the loss scale. Returns the totals, on the device.
at::Tensor computeGradients(const ShardedModel& model, const Update& update);

// What a model makes of some rows, each of which counts once.
struct Predictions {
  std::vector<float> ofRows;  // A class or a value; none for masked LM alone.
  double rowLoss = 0, rowAccuracy = 0;
  double tokenLoss = 0, tokenAccuracy = 0;
  int64_t maskedTokens = 0;
  int64_t batches = 0;
};

// Thrown on every rank.
struct Interrupted : std::exception {};

// With `wantsToStop`, throws Interrupted soon after it is true on any rank.
Predictions predict(const ShardedModel& model, const data::Rows& rows, int64_t batchSize,
                    const std::function<bool()>& wantsToStop = nullptr);

}  // namespace muster::trainer
