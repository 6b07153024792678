#include "agent/trainer/models/layers.h"

#include <ATen/ops/gelu.h>
#include <ATen/ops/gelu_backward.h>
#include <ATen/ops/native_layer_norm.h>
#include <ATen/ops/native_layer_norm_backward.h>
#include <ATen/ops/tanh_backward.h>
#include <ATen/ops/threshold_backward.h>

namespace muster::trainer {
namespace {

enum DropoutSite { Embedded, Probabilities, AttentionOutput, FeedForwardOutput };

std::vector<std::string> withSuffix(std::vector<std::string> names, const char* suffix) {
  for (std::string& name : names) name += suffix;
  return names;
}

const Parameter& declareTable(Parameters& parameters, const ModelConfig& config, const char* kind, int64_t rows) {
  return parameters.declare({config.names.base + "embeddings." + kind + "_embeddings.weight"},
                            {rows, config.hiddenSize}, Role::Matrix);
}

at::Tensor keep(const at::Tensor& tensor, const at::Tensor& rows) {
  return rows.defined() ? tensor.index_select(0, rows) : tensor;
}

at::Tensor keepBackward(const at::Tensor& gradient, const at::Tensor& rows, int64_t tokens) {
  return rows.defined() ? gradient.new_zeros({tokens, gradient.size(1)}).index_copy_(0, rows, gradient) : gradient;
}

}  // namespace

at::Tensor activate(Activation activation, const at::Tensor& input) {
  if (activation == Activation::Relu) return input.relu();
  if (activation == Activation::Tanh) return input.tanh();
  return at::gelu(input, activation == Activation::GeluTanh ? "tanh" : "none");
}

at::Tensor activateBackward(Activation activation, const at::Tensor& gradient, const at::Tensor& input) {
  if (activation == Activation::Relu) return at::threshold_backward(gradient, input, 0);
  if (activation == Activation::Tanh) return at::tanh_backward(gradient, input.tanh());
  return at::gelu_backward(gradient, input, activation == Activation::GeluTanh ? "tanh" : "none");
}

Linear::Linear(Parameters& parameters, const std::vector<std::string>& names, int64_t inputs, int64_t outputs)
    : weight_(parameters.declare(withSuffix(names, ".weight"), {std::ssize(names) * outputs, inputs}, Role::Matrix)),
      bias_(parameters.declare(withSuffix(names, ".bias"), {std::ssize(names) * outputs}, Role::Bias)) {}

at::Tensor Linear::forward(Device& device, const at::Tensor& input) const {
  return device.multiply(input, weight_.compute.t(), bias_.compute);
}

at::Tensor Linear::backward(Device& device, const at::Tensor& gradient, const at::Tensor& input) const {
  device.accumulateProduct(weight_.gradient, gradient, input);
  bias_.gradient.add_(gradient.sum(0, /*keepdim=*/false, at::kFloat));
  return device.multiply(gradient, weight_.compute, {});
}

LayerNorm::LayerNorm(Parameters& parameters, const std::string& name, const ModelConfig& config)
    : scale_(parameters.declare({name + ".weight"}, {config.hiddenSize}, Role::NormScale)),
      bias_(parameters.declare({name + ".bias"}, {config.hiddenSize}, Role::Bias)),
      epsilon_(config.normEpsilon) {}

at::Tensor LayerNorm::forward(const at::Tensor& input, Tape& tape) const {
  auto [output, mean, inverseDeviation] =
      at::native_layer_norm(input, scale_.shape, scale_.value, bias_.value, epsilon_);
  tape = {input, mean, inverseDeviation};
  return output;
}

at::Tensor LayerNorm::backward(const at::Tensor& gradient, const Tape& tape) const {
  auto [inputGradient, scaleGradient, biasGradient] =
      at::native_layer_norm_backward(gradient, tape.input, scale_.shape, tape.mean, tape.inverseDeviation, scale_.value,
                                     bias_.value, {true, true, true});
  scale_.gradient.add_(scaleGradient);
  bias_.gradient.add_(biasGradient);
  return inputGradient;
}

const Parameter& Embeddings::declareWords(Parameters& parameters, const ModelConfig& config) {
  return declareTable(parameters, config, "word", config.vocabularySize);
}

Embeddings::Embeddings(Parameters& parameters, const ModelConfig& config, const Parameter& words)
    : config_(config),
      words_(words),
      positions_(declareTable(parameters, config, "position", config.firstPosition + config.positions)),
      types_(config.tokenTypes > 0 ? &declareTable(parameters, config, "token_type", config.tokenTypes) : nullptr),
      norm_(parameters, config.names.base + "embeddings.LayerNorm", config) {}

at::Tensor Embeddings::forward(const Pass& pass, Tape& tape) const {
  const at::Tensor sum = words_.value.index_select(0, pass.tokens.ids);
  if (types_ != nullptr) sum.add_(types_->value.index_select(0, pass.tokens.typeIds));
  sum.add_(positions_.value.slice(0, config_.firstPosition).index_select(0, pass.tokens.sequences.positions));
  return pass.device.dropout(norm_.forward(sum, tape), pass.dropoutAt(Embedded, config_.hiddenDropout));
}

void Embeddings::backward(const Pass& pass, const at::Tensor& gradient, const Tape& tape) const {
  const at::Tensor sumGradient =
      norm_.backward(pass.device.dropout(gradient, pass.dropoutAt(Embedded, config_.hiddenDropout)), tape);
  if (types_ != nullptr) types_->gradient.index_add_(0, pass.tokens.typeIds, sumGradient);
  positions_.gradient.slice(0, config_.firstPosition).index_add_(0, pass.tokens.sequences.positions, sumGradient);
  // No batch is padded, but a text may spell the token out, and Transformers never trains it as an input.
  if (config_.padToken) sumGradient.masked_fill_(pass.tokens.ids.eq(*config_.padToken).unsqueeze(1), 0);
  words_.gradient.index_add_(0, pass.tokens.ids, sumGradient);
}

EncoderLayer::EncoderLayer(Parameters& parameters, const ModelConfig& config, int64_t index)
    : EncoderLayer(parameters, config, config.names.layers + std::to_string(index) + ".") {}

EncoderLayer::EncoderLayer(Parameters& parameters, const ModelConfig& config, const std::string& prefix)
    : config_(config),
      qkv_(parameters, {prefix + config.names.query, prefix + config.names.key, prefix + config.names.value},
           config.hiddenSize, config.hiddenSize),
      attentionOutput_(parameters, {prefix + config.names.attentionOutput}, config.hiddenSize, config.hiddenSize),
      attentionNorm_(parameters, prefix + config.names.attentionNorm, config),
      expand_(parameters, {prefix + config.names.expand}, config.hiddenSize, config.intermediateSize),
      contract_(parameters, {prefix + config.names.contract}, config.intermediateSize, config.hiddenSize),
      outputNorm_(parameters, prefix + config.names.outputNorm, config) {}

at::Tensor EncoderLayer::forward(const Pass& pass, const at::Tensor& input, const at::Tensor& keptRows,
                                 Tape& tape) const {
  Device& device = pass.device;
  const at::ScalarType type = qkv_.computeType();
  tape.keptRows = keptRows;

  tape.input = input.to(type);
  const at::Tensor qkv = qkv_.forward(device, tape.input).view({input.size(0), 3, config_.heads, -1});
  tape.attention = device.attend(qkv, pass.tokens.sequences, pass.dropoutAt(Probabilities, config_.attentionDropout));
  tape.context = keep(tape.attention.context.flatten(1), keptRows);
  const at::Tensor projected = device.dropout(attentionOutput_.forward(device, tape.context),
                                              pass.dropoutAt(AttentionOutput, config_.attentionOutputDropout));
  const at::Tensor attended = attentionNorm_.forward(keep(input, keptRows).add(projected), tape.attentionNorm);

  tape.attended = attended.to(type);
  tape.expanded = expand_.forward(device, tape.attended);
  tape.activated = activate(config_.activation, tape.expanded);
  const at::Tensor contracted = device.dropout(contract_.forward(device, tape.activated),
                                               pass.dropoutAt(FeedForwardOutput, config_.hiddenDropout));
  return outputNorm_.forward(attended.add(contracted), tape.outputNorm);
}

at::Tensor EncoderLayer::backward(const Pass& pass, const at::Tensor& gradient, const Tape& tape) const {
  Device& device = pass.device;
  const at::ScalarType type = qkv_.computeType();
  const int64_t tokens = tape.input.size(0);

  // `residual` follows the fp32 path around each block, and `branch` the path through it.
  at::Tensor residual = outputNorm_.backward(gradient, tape.outputNorm);
  at::Tensor branch = device.dropout(residual.to(type), pass.dropoutAt(FeedForwardOutput, config_.hiddenDropout));
  branch = contract_.backward(device, branch, tape.activated);
  branch = activateBackward(config_.activation, branch, tape.expanded);
  residual.add_(expand_.backward(device, branch, tape.attended));

  residual = attentionNorm_.backward(residual, tape.attentionNorm);
  branch = device.dropout(residual.to(type), pass.dropoutAt(AttentionOutput, config_.attentionOutputDropout));
  branch = keepBackward(attentionOutput_.backward(device, branch, tape.context), tape.keptRows, tokens);
  branch = device.attendBackward(branch.view_as(tape.attention.context), tape.attention, pass.tokens.sequences,
                                 pass.dropoutAt(Probabilities, config_.attentionDropout));
  return keepBackward(residual, tape.keptRows, tokens).add_(qkv_.backward(device, branch.flatten(1), tape.input));
}

}  // namespace muster::trainer
