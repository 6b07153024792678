// The rules for batch sizes that need the number of replicas. Admission and the trainer's plan share them.
#pragma once

#include <cstdint>
#include <string>

#include "api/findings.h"

namespace muster::api {

struct TrainerOptions;

// Every global batch, those of a ramp-up too, must be a whole number of micro-batches on each replica.
void checkBatchSizes(const TrainerOptions& options, int64_t replicas, const std::string& pathPrefix,
                     Findings& findings);

// Such as "8 or 12": the multiples of `unit` on either side of `value`, but none below `lowest`.
std::string nearestMultiples(int64_t value, int64_t unit, int64_t lowest);

}  // namespace muster::api
