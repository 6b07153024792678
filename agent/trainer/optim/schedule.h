// Learning-rate schedules, as factors of the peak rate.
#pragma once

#include <algorithm>
#include <cstdint>

namespace muster::trainer {

// Transformers' `linear`: up from 0 over the warm-up, then down to 0. `step` counts from 0.
inline double linearSchedule(int64_t step, int64_t warmupSteps, int64_t totalSteps) {
  if (step < warmupSteps) return static_cast<double>(step) / static_cast<double>(warmupSteps);
  return static_cast<double>(totalSteps - step) / static_cast<double>(std::max<int64_t>(1, totalSteps - warmupSteps));
}

}  // namespace muster::trainer
