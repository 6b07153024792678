// A model's weights from Transformers' files, and the random ones that it gives to what the files lack.
#pragma once

#include <filesystem>
#include <list>
#include <set>
#include <string>
#include <vector>

#include "agent/trainer/checkpoint/safetensors.h"
#include "agent/trainer/kernels/random.h"
#include "agent/trainer/models/config.h"
#include "agent/trainer/models/parameters.h"

namespace muster::trainer {

class StartingWeights {
 public:
  // There may be no files. Throws if they hold another kind of model.
  StartingWeights(const ModelConfig& config, const std::vector<std::filesystem::path>& files,
                  bool ignoreMismatchedSizes, RandomKey randomness);

  // From the files, or else at random. A stored tensor of another shape is an error unless `ignoreMismatchedSizes`.
  at::Tensor valueOf(const Slot& slot);
  const std::set<std::string>& randomNames() const { return randomNames_; }

 private:
  const ModelConfig& config_;
  bool ignoreMismatchedSizes_;
  RandomKey randomness_;
  std::list<SafetensorsFile> files_;
  std::map<std::string, std::pair<const SafetensorsFile*, std::string>> stored_;
  std::set<std::string> randomNames_;
};

}  // namespace muster::trainer
