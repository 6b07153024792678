#include "agent/trainer/checkpoint/pretrained.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/empty.h>

#include <stdexcept>

namespace muster::trainer {
namespace {

// One name for a tensor, whether a bare encoder or a model with a head saved it, and however long ago.
std::string canonicalName(std::string name, const ModelConfig& config) {
  if (name.starts_with(config.names.base)) name.erase(0, config.names.base.size());
  if (name.ends_with(".gamma")) name.replace(name.rfind('.'), std::string::npos, ".weight");
  if (name.ends_with(".beta")) name.replace(name.rfind('.'), std::string::npos, ".bias");
  return name;
}

void fillSinusoids(const at::Tensor& table) {
  auto cells = table.accessor<float, 2>();
  const auto width = static_cast<double>(table.size(1));
  for (int64_t position = 0; position < table.size(0); ++position) {
    for (int64_t column = 0; column < table.size(1); ++column) {
      const double angle = position / std::pow(10000.0, static_cast<double>(column - column % 2) / width);
      cells[position][column] = static_cast<float>(column % 2 == 0 ? std::sin(angle) : std::cos(angle));
    }
  }
}

// Depends on the key and the tensor's name, and so not on which other tensors exist or were loaded.
at::Tensor initialValue(const Slot& tensor, const ModelConfig& config, RandomKey key) {
  at::Tensor value = at::empty(tensor.shape, at::kFloat);
  if (tensor.role != Role::Matrix) return value.fill_(tensor.role == Role::NormScale ? 1 : 0);
  for (const unsigned char letter : tensor.name) key = key.with(letter);
  value.normal_(0, config.initializerRange, at::detail::createCPUGenerator(key.bits));
  if (config.padToken && tensor.name.ends_with("word_embeddings.weight")) value[*config.padToken].zero_();
  if (config.firstPosition > 0 && tensor.name.ends_with("position_embeddings.weight")) value[*config.padToken].zero_();
  if (config.sinusoidalPositions && tensor.name.ends_with("position_embeddings.weight")) fillSinusoids(value);
  return value;
}

}  // namespace

StartingWeights::StartingWeights(const ModelConfig& config, const std::vector<std::filesystem::path>& files,
                                 bool ignoreMismatchedSizes, RandomKey randomness)
    : config_(config), ignoreMismatchedSizes_(ignoreMismatchedSizes), randomness_(randomness) {
  for (const std::filesystem::path& path : files) {
    const SafetensorsFile& file = files_.emplace_back(path);
    for (const auto& [name, entry] : file.entries()) stored_.try_emplace(canonicalName(name, config), &file, name);
  }
  if (!files.empty() &&
      !stored_.contains(canonicalName(config.names.layers + "0." + config.names.query + ".weight", config))) {
    throw std::runtime_error(files.front().string() + " has none of the layers of a " + config.modelType +
                             " model, which is what the config describes");
  }
}

at::Tensor StartingWeights::valueOf(const Slot& slot) {
  if (const auto found = stored_.find(canonicalName(slot.name, config_)); found != stored_.end()) {
    const auto& [file, name] = found->second;
    const std::vector<int64_t>& shape = file->entries().at(name).shape;
    if (shape == slot.shape) return file->read(name);
    if (!ignoreMismatchedSizes_) {
      throw std::runtime_error(c10::str(name, " is ", at::IntArrayRef(shape), " in ", file->path().string(),
                                        ", and this job's config and labels make it ", at::IntArrayRef(slot.shape),
                                        "; set ignore_mismatched_sizes to start it from random weights"));
    }
  }
  randomNames_.insert(slot.name);
  return initialValue(slot, config_, randomness_);
}

}  // namespace muster::trainer
