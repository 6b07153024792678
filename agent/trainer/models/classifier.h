// BERT or DistilBERT with Transformers' head for sequence classification, which with one output is regression.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "agent/trainer/data/dataset.h"
#include "agent/trainer/models/layers.h"

namespace muster::trainer {

class Classifier {
 public:
  struct Tape {
    Tokens tokens;
    std::optional<RandomKey> randomness;
    Embeddings::Tape embeddings;
    std::vector<EncoderLayer::Tape> layers;
    at::Tensor firstTokens, pooled, features;
  };

  // Called with an offset once this pass will add nothing to the gradients from there to the end of the buffer.
  using GradientsFinal = std::function<void(int64_t)>;

  // The weights are zero until loaded.
  Classifier(Device& device, ModelConfig config, int64_t outputs, at::ScalarType computeType);
  Classifier(const Classifier&) = delete;

  const ModelConfig& config() const { return config_; }
  const Parameters& parameters() const { return parameters_; }

  // Each returns fp32 logits, [rows, outputs], for a batch that is not empty.
  at::Tensor predict(const data::PackedBatch& batch) const;
  at::Tensor forward(const data::PackedBatch& batch, RandomKey randomness, Tape& tape) const;

  // Adds to the parameters' gradients, and frees the tape as it goes.
  void backward(const at::Tensor& logitGradient, Tape tape, const GradientsFinal& onFinal) const;

 private:
  at::Tensor run(const data::PackedBatch& batch, Tape& tape) const;

  Device& device_;
  ModelConfig config_;
  Parameters parameters_;
  Embeddings embeddings_;
  std::vector<EncoderLayer> layers_;
  Linear pooler_;
  Linear output_;
};

// Cross-entropy, or the squared error where there is one output.
struct Loss {
  Loss(const at::Tensor& logits, const at::Tensor& labels);

  at::Tensor perRow;
  at::Tensor logitGradient;  // Of the sum over the rows.
};

// Each row's class, or its value where there is one output, in fp32.
at::Tensor predictionsOf(const at::Tensor& logits);

}  // namespace muster::trainer
