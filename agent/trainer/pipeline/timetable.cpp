#include "agent/trainer/pipeline/timetable.h"

#include <numeric>

namespace muster::trainer {
namespace {

// Fills stages up to `limit`, and cuts sooner only to leave a layer for each later stage.
std::vector<int64_t> cutsWithin(double limit, const std::vector<double>& costs, int64_t stages) {
  std::vector<int64_t> cuts;
  double load = costs.front();
  for (int64_t layer = 1; layer < std::ssize(costs); ++layer) {
    if (load + costs[layer] > limit || std::ssize(costs) - layer < stages - std::ssize(cuts)) {
      cuts.push_back(layer);
      load = 0;
    }
    load += costs[layer];
  }
  return cuts;
}

}  // namespace

std::vector<int64_t> balancedCuts(const std::vector<double>& layerCosts, int64_t stages) {
  constexpr int kHalvings = 50;
  double tooLow = 0;
  double enough = 2 * std::accumulate(layerCosts.begin(), layerCosts.end(), 0.0);
  for (int halving = 0; halving < kHalvings; ++halving) {
    const double middle = (tooLow + enough) / 2;
    (std::ssize(cutsWithin(middle, layerCosts, stages)) < stages ? enough : tooLow) = middle;
  }
  return cutsWithin(enough, layerCosts, stages);
}

std::vector<std::map<int64_t, Turn>> timetable(int64_t stages, int64_t microBatches) {
  std::vector<std::map<int64_t, Turn>> turns(stages);
  std::vector<int64_t> ends;
  for (int64_t microBatch = 0; microBatch < microBatches; ++microBatch) {
    int64_t slot = microBatch < stages ? 0 : ends[microBatch - stages];
    const auto take = [&](int64_t stage, bool backward) {
      while (!turns[stage].try_emplace(slot++, Turn{backward, microBatch}).second) {
      }
    };
    for (int64_t stage = 0; stage < stages; ++stage) take(stage, false);
    for (int64_t stage = stages - 1; stage >= 0; --stage) take(stage, true);
    ends.push_back(slot);
  }
  return turns;
}

}  // namespace muster::trainer
