// The parts of a BERT-like encoder over packed tokens, each with an explicit backward pass.
//
// A forward pass leaves what its backward pass needs in a Tape. A backward pass takes the gradient of the output, adds
// to the gradients of its parameters, and returns the gradient of the input. As under torch.autocast, matrix products,
// attention and activations are in the compute type, while embeddings, residual sums and norms are in fp32.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/trainer/kernels/device.h"
#include "agent/trainer/models/config.h"
#include "agent/trainer/models/parameters.h"

namespace muster::trainer {

// A packed batch on the device.
struct Tokens {
  at::Tensor ids;
  at::Tensor typeIds;
  Sequences sequences;
};

// What one part of the model needs for one micro-batch.
struct Pass {
  Device& device;
  const Tokens& tokens;
  std::optional<RandomKey> randomness;  // None turns dropout off.

  Pass within(uint64_t part) const {
    return {device, tokens, randomness ? std::optional(randomness->with(part)) : std::nullopt};
  }
  // Each use within a part has its own `site`.
  Dropout dropoutAt(uint64_t site, float probability) const {
    return randomness ? Dropout{probability, randomness->with(site)} : Dropout{};
  }
};

at::Tensor activate(Activation activation, const at::Tensor& input);
at::Tensor activateBackward(Activation activation, const at::Tensor& gradient, const at::Tensor& input);

class Linear {
 public:
  // Several names make one product of several of Transformers' layers, each with `outputs` outputs.
  Linear(Parameters& parameters, const std::vector<std::string>& names, int64_t inputs, int64_t outputs);
  Linear(const Parameter& weight, const Parameter& bias) : weight_(weight), bias_(bias) {}

  at::ScalarType computeType() const { return weight_.compute.scalar_type(); }
  int64_t offset() const { return weight_.offset; }

  at::Tensor forward(Device& device, const at::Tensor& input) const;
  at::Tensor backward(Device& device, const at::Tensor& gradient, const at::Tensor& input) const;

 private:
  const Parameter& weight_;
  const Parameter& bias_;
};

class LayerNorm {
 public:
  struct Tape {
    at::Tensor input, mean, inverseDeviation;
  };

  LayerNorm(Parameters& parameters, const std::string& name, const ModelConfig& config);

  at::Tensor forward(const at::Tensor& input, Tape& tape) const;
  at::Tensor backward(const at::Tensor& gradient, const Tape& tape) const;

 private:
  const Parameter& scale_;
  const Parameter& bias_;
  double epsilon_;
};

class Embeddings {
 public:
  using Tape = LayerNorm::Tape;

  // The words' table is apart, because a masked-language head shares it.
  static const Parameter& declareWords(Parameters& parameters, const ModelConfig& config);
  Embeddings(Parameters& parameters, const ModelConfig& config, const Parameter& words);

  at::Tensor forward(const Pass& pass, Tape& tape) const;
  void backward(const Pass& pass, const at::Tensor& gradient, const Tape& tape) const;

 private:
  const ModelConfig& config_;
  const Parameter& words_;
  const Parameter& positions_;
  const Parameter* types_;  // Null for a model that has none.
  LayerNorm norm_;
};

class EncoderLayer {
 public:
  struct Tape {
    at::Tensor keptRows, input, context, attended, expanded, activated;
    Attention attention;
    LayerNorm::Tape attentionNorm, outputNorm;
  };

  EncoderLayer(Parameters& parameters, const ModelConfig& config, int64_t index);

  // Where this layer's matrices start in the flat buffers.
  int64_t offset() const { return qkv_.offset(); }

  // If `keptRows` is defined the output has only those tokens, and the work on the others is saved.
  at::Tensor forward(const Pass& pass, const at::Tensor& input, const at::Tensor& keptRows, Tape& tape) const;
  at::Tensor backward(const Pass& pass, const at::Tensor& gradient, const Tape& tape) const;

 private:
  EncoderLayer(Parameters& parameters, const ModelConfig& config, const std::string& prefix);

  const ModelConfig& config_;
  Linear qkv_;
  Linear attentionOutput_;
  LayerNorm attentionNorm_;
  Linear expand_;
  Linear contract_;
  LayerNorm outputNorm_;
};

}  // namespace muster::trainer
