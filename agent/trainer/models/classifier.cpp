#include "agent/trainer/models/classifier.h"

#include <algorithm>
#include <stdexcept>

namespace muster::trainer {
namespace {

// The parts that derive their randomness from a micro-batch's. Layer n is FirstLayer + n.
enum Part { EmbeddingsPart, HeadPart, FirstLayer };

std::vector<EncoderLayer> declareLayers(Parameters& parameters, const ModelConfig& config) {
  std::vector<EncoderLayer> layers;
  layers.reserve(config.layers);
  for (int64_t index = 0; index < config.layers; ++index) layers.emplace_back(parameters, config, index);
  return layers;
}

}  // namespace

Classifier::Classifier(Device& device, ModelConfig config, int64_t outputs, at::ScalarType computeType)
    : device_(device),
      config_(std::move(config)),
      embeddings_(parameters_, config_),
      layers_(declareLayers(parameters_, config_)),
      pooler_(parameters_, {config_.names.pooler}, config_.hiddenSize, config_.hiddenSize),
      output_(parameters_, {"classifier"}, config_.hiddenSize, outputs) {
  parameters_.allocate(device.location(), computeType);
}

at::Tensor Classifier::predict(const data::PackedBatch& batch) const {
  Tape tape;
  return run(batch, tape);
}

at::Tensor Classifier::forward(const data::PackedBatch& batch, RandomKey randomness, Tape& tape) const {
  tape.randomness = randomness;
  return run(batch, tape);
}

at::Tensor Classifier::run(const data::PackedBatch& batch, Tape& tape) const {
  if (config_.tokenTypes == 1 && std::ranges::max(batch.typeIds) > 0) {
    throw std::runtime_error("the model's type_vocab_size is 1, and pairs of texts need 2");
  }
  tape.tokens = {.ids = device_.uploadValues(batch.ids),
                 .typeIds = device_.uploadValues(batch.typeIds),
                 .sequences = {.hostOffsets = batch.offsets,
                               .offsets = device_.uploadValues(batch.offsets),
                               .positions = device_.uploadValues(batch.positions),
                               .longest = batch.longestSequence}};
  const Pass pass{device_, tape.tokens, tape.randomness};
  const at::Tensor firstRows = tape.tokens.sequences.offsets.slice(0, 0, -1).to(at::kLong);

  at::Tensor hidden = embeddings_.forward(pass.within(EmbeddingsPart), tape.embeddings);
  for (size_t index = 0; index < layers_.size(); ++index) {
    EncoderLayer::Tape layerTape;
    const bool last = index + 1 == layers_.size();  // The head reads only each sequence's first token.
    hidden =
        layers_[index].forward(pass.within(FirstLayer + index), hidden, last ? firstRows : at::Tensor(), layerTape);
    if (tape.randomness) tape.layers.push_back(std::move(layerTape));
  }
  tape.firstTokens = hidden.to(pooler_.computeType());
  tape.pooled = pooler_.forward(device_, tape.firstTokens);
  tape.features = device_.dropout(activate(config_.poolerActivation, tape.pooled),
                                  pass.dropoutAt(HeadPart, config_.classifierDropout));
  return output_.forward(device_, tape.features).to(at::kFloat);
}

void Classifier::backward(const at::Tensor& logitGradient, Tape tape, const GradientsFinal& onFinal) const {
  const Pass pass{device_, tape.tokens, tape.randomness};
  at::Tensor gradient = output_.backward(device_, logitGradient.to(output_.computeType()), tape.features);
  gradient = device_.dropout(gradient, pass.dropoutAt(HeadPart, config_.classifierDropout));
  gradient = activateBackward(config_.poolerActivation, gradient, tape.pooled);
  gradient = pooler_.backward(device_, gradient, tape.firstTokens).to(at::kFloat);
  for (size_t index = layers_.size(); index-- > 0;) {
    gradient = layers_[index].backward(pass.within(FirstLayer + index), gradient, tape.layers.back());
    tape.layers.pop_back();
    if (onFinal) onFinal(layers_[index].offset());
  }
  embeddings_.backward(pass.within(EmbeddingsPart), gradient, tape.embeddings);
}

Loss::Loss(const at::Tensor& logits, const at::Tensor& labels) {
  if (logits.size(1) == 1) {
    const at::Tensor error = logits.sub(labels.unsqueeze(1));
    perRow = error.square().squeeze(1);
    logitGradient = error.mul(2);
  } else {
    const at::Tensor classes = labels.to(at::kLong).unsqueeze(1);
    const at::Tensor logProbabilities = logits.log_softmax(1);
    perRow = logProbabilities.gather(1, classes).neg_().squeeze(1);
    logitGradient = logProbabilities.exp().scatter_add_(1, classes, logits.new_full(classes.sizes(), -1));
  }
}

at::Tensor predictionsOf(const at::Tensor& logits) {
  return logits.size(1) == 1 ? logits.squeeze(1) : logits.argmax(1).to(at::kFloat);
}

}  // namespace muster::trainer
