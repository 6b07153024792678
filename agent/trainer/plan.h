// How many weight updates a job makes and which batches each takes, by Transformers' rules.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>

namespace muster::trainer {

class Plan {
 public:
  // An update takes the batches [firstBatch, endBatch) of one epoch, so the last of an epoch may take fewer.
  struct Step {
    int64_t epoch;
    int64_t firstBatch;
    int64_t endBatch;
    double epochsDone;  // Once it has ended.
  };

  Plan(int64_t batchesPerEpoch, int64_t accumulation, double epochs, std::optional<int64_t> maxSteps)
      : batchesPerEpoch_(batchesPerEpoch),
        accumulation_(accumulation),
        stepsPerEpoch_((batchesPerEpoch + accumulation - 1) / accumulation),
        totalSteps_(maxSteps.value_or(std::llround(std::ceil(epochs * static_cast<double>(stepsPerEpoch_))))) {}

  int64_t totalSteps() const { return totalSteps_; }

  // `index` counts from 0.
  Step step(int64_t index) const {
    const int64_t epoch = index / stepsPerEpoch_;
    const int64_t first = index % stepsPerEpoch_ * accumulation_;
    const int64_t end = std::min(first + accumulation_, batchesPerEpoch_);
    return {epoch, first, end,
            static_cast<double>(epoch) + static_cast<double>(end) / static_cast<double>(batchesPerEpoch_)};
  }

 private:
  int64_t batchesPerEpoch_;
  int64_t accumulation_;
  int64_t stepsPerEpoch_;
  int64_t totalSteps_;
};

}  // namespace muster::trainer
