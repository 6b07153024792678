// Tokenised, labelled rows in flat arrays, and the padding-free batches made from them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "agent/trainer/data/tokenizer.h"

namespace muster::data {

// Sequence i is the tokens from offsets[i] up to offsets[i + 1].
struct PackedBatch {
  std::vector<int64_t> ids;
  std::vector<int64_t> typeIds;
  std::vector<int64_t> positions;  // From 0 in each sequence.
  std::vector<int32_t> offsets{0};
  std::vector<float> labels;  // A class's index or a regression's target.
  int64_t longestSequence = 0;

  int64_t size() const { return static_cast<int64_t>(labels.size()); }
};

class Dataset {
 public:
  void add(const Encoding& encoding);
  // One for each row added.
  void setLabels(std::vector<float> labels);

  int64_t size() const { return static_cast<int64_t>(firstLengths_.size()); }
  const std::vector<float>& labels() const { return labels_; }

  // No rows give an empty batch.
  PackedBatch pack(std::span<const int64_t> rows) const;

 private:
  std::vector<int32_t> ids_;
  std::vector<int64_t> offsets_{0};
  std::vector<int32_t> firstLengths_;
  std::vector<float> labels_;
};

}  // namespace muster::data
