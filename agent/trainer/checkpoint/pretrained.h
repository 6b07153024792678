// A model's weights in and out of Transformers' files, and the random ones that it gives to what the files lack.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "agent/trainer/kernels/random.h"
#include "agent/trainer/models/config.h"
#include "agent/trainer/models/parameters.h"

namespace muster::trainer {

// Sets every weight, from `files` (which may be none) or else at random, and returns the names of the random ones.
// A stored tensor of another shape is an error unless `ignoreMismatchedSizes`, which makes it random too.
std::vector<std::string> loadWeights(const Parameters& parameters, const ModelConfig& config,
                                     const std::vector<std::filesystem::path>& files, bool ignoreMismatchedSizes,
                                     RandomKey randomness);

void saveWeights(const Parameters& parameters, const std::filesystem::path& file);

}  // namespace muster::trainer
