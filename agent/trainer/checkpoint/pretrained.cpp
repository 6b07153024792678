#include "agent/trainer/checkpoint/pretrained.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/empty.h>

#include <stdexcept>

#include "agent/trainer/checkpoint/safetensors.h"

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
at::Tensor initialValue(const NamedTensor& tensor, const ModelConfig& config, RandomKey key) {
  at::Tensor value = at::empty(tensor.value.sizes(), at::kFloat);
  if (tensor.role != Role::Matrix) return value.fill_(tensor.role == Role::NormScale ? 1 : 0);
  for (const unsigned char letter : tensor.name) key = key.with(letter);
  value.normal_(0, config.initializerRange, at::detail::createCPUGenerator(key.bits));
  if (config.padToken && tensor.name.ends_with("word_embeddings.weight")) value[*config.padToken].zero_();
  if (config.sinusoidalPositions && tensor.name.ends_with("position_embeddings.weight")) fillSinusoids(value);
  return value;
}

}  // namespace

std::vector<std::string> loadWeights(const Parameters& parameters, const ModelConfig& config,
                                     const std::vector<std::filesystem::path>& files, bool ignoreMismatchedSizes,
                                     RandomKey randomness) {
  std::map<std::string, NamedTensor> wanted;
  for (const NamedTensor& tensor : parameters.named()) wanted.emplace(canonicalName(tensor.name, config), tensor);

  bool encoderFound = false;
  for (const std::filesystem::path& path : files) {
    const SafetensorsFile file(path);
    for (const auto& [name, entry] : file.entries()) {
      const auto match = wanted.find(canonicalName(name, config));
      if (match == wanted.end()) continue;
      encoderFound |= match->second.name.starts_with(config.names.layers);
      const at::Tensor& value = match->second.value;
      if (value.sizes() == entry.shape) {
        value.copy_(file.read(name));
        wanted.erase(match);
      } else if (!ignoreMismatchedSizes) {
        throw std::runtime_error(c10::str(name, " is ", at::IntArrayRef(entry.shape), " in ", path.string(),
                                          ", and this job's config and labels make it ", value.sizes(),
                                          "; set ignore_mismatched_sizes to start it from random weights"));
      }
    }
  }
  if (!files.empty() && !encoderFound) {
    throw std::runtime_error(files.front().string() + " has none of the layers of a " + config.modelType +
                             " model, which is what the config describes");
  }

  std::vector<std::string> random;
  for (const auto& [key, tensor] : wanted) {
    tensor.value.copy_(initialValue(tensor, config, randomness));
    random.push_back(tensor.name);
  }
  parameters.refreshRounded();
  return random;
}

void saveWeights(const Parameters& parameters, const std::filesystem::path& file) {
  std::map<std::string, at::Tensor> tensors;
  for (const NamedTensor& tensor : parameters.named()) tensors.emplace(tensor.name, tensor.value);
  writeSafetensors(file, tensors);
}

}  // namespace muster::trainer
