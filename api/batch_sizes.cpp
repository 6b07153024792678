#include "api/batch_sizes.h"

#include <spdlog/fmt/fmt.h>

#include "api/trainer_options.h"

namespace muster::api {
namespace {

int64_t roundTo(int64_t value, int64_t unit) { return std::max(unit, (value + unit / 2) / unit * unit); }

// A ramp-up near the given one whose sizes are all multiples of `block`, as `full` is.
std::string nearestRampUp(const std::vector<int64_t>& rampup, int64_t full, int64_t block) {
  const int64_t start = std::min(roundTo(rampup[0], block), full);
  const int64_t blocks = (full - start) / block;
  int64_t increment = block;
  for (int64_t divisor = 1; divisor * divisor <= blocks; ++divisor) {
    if (blocks % divisor != 0) continue;
    for (const int64_t other : {divisor * block, blocks / divisor * block}) {
      if (std::abs(other - rampup[1]) < std::abs(increment - rampup[1])) increment = other;
    }
  }
  return fmt::format("[{}, {}, {}]", start, increment, rampup[2]);
}

}  // namespace

std::string nearestMultiples(int64_t value, int64_t unit, int64_t lowest) {
  const int64_t below = value - value % unit;
  return below < lowest ? std::to_string(below + unit) : fmt::format("{} or {}", below, below + unit);
}

void checkBatchSizes(const TrainerOptions& options, int64_t replicas, const std::string& pathPrefix,
                     Findings& findings) {
  const int64_t block = options.perDeviceTrainBatchSize * replicas;
  const std::string blockText =
      fmt::format("{} (micro-batch {} x data-parallel size {})", block, options.perDeviceTrainBatchSize, replicas);
  const auto fault = [&](const char* name, std::string message) {
    findings.fault(pathPrefix + name, std::move(message));
  };

  const int64_t accumulated = block * options.gradientAccumulationSteps;
  const int64_t full = options.globalBatchSize.value_or(accumulated);
  if (full % block != 0) {
    fault("global_batch_size", fmt::format("found {}, which is no multiple of {}; use {}", full, blockText,
                                           nearestMultiples(full, block, block)));
  } else if (options.gradientAccumulationSteps > 1 && full != accumulated) {
    fault("gradient_accumulation_steps",
          fmt::format("it makes a global batch of {}, but global_batch_size is {}; remove one of the two", accumulated,
                      full));
  }

  if (const auto& rampup = options.rampupBatchSize; !rampup.empty()) {
    const int64_t start = rampup.at(0);
    const int64_t increment = rampup.at(1);
    std::string cause;
    if (start > full) {
      cause = fmt::format("it starts at {}, above the global batch of {}", start, full);
    } else if (start % block != 0 || (start < full && increment % block != 0)) {
      cause = fmt::format("it has a batch of {}, which is no multiple of {}",
                          start % block != 0 ? start : start + increment, blockText);
    } else if (full % block == 0 && (full - start) % increment != 0) {
      cause = fmt::format("increments of {} do not lead from {} to the global batch of {}", increment, start, full);
    }
    if (!cause.empty()) {
      const int64_t target = roundTo(full, block);
      fault("rampup_batch_size", fmt::format("{}; use {}{}", cause, nearestRampUp(rampup, target, block),
                                             target == full ? "" : fmt::format(" with a global batch of {}", target)));
    }
  }

  if (options.dataloaderType != "cyclic") return;
  if (options.initConsumedSamples % block != 0) {
    fault("init_consumed_samples",
          fmt::format("found {}, but dataloader_type cyclic needs a multiple of {}; use {}",
                      options.initConsumedSamples, blockText, nearestMultiples(options.initConsumedSamples, block, 0)));
  }
  if (!options.dataloaderDropLast && block > 1) {
    fault("dataloader_drop_last", "is false, but dataloader_type cyclic takes only whole batches; remove it");
  }
}

}  // namespace muster::api
