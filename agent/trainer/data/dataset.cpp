#include "agent/trainer/data/dataset.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <stdexcept>

#include "agent/trainer/data/digest.h"

namespace muster::data {

void PackedBatch::append(std::span<const int32_t> sequence, int64_t firstLength) {
  const int64_t start = std::ssize(ids);
  const int64_t end = start + std::ssize(sequence);
  if (end > std::numeric_limits<int32_t>::max()) {
    throw std::runtime_error("a batch has over 2^31 tokens; lower the batch size");
  }
  ids.insert(ids.end(), sequence.begin(), sequence.end());
  typeIds.resize(start + firstLength, 0);
  typeIds.resize(end, 1);
  positions.resize(end);
  std::iota(positions.begin() + start, positions.end(), 0);
  offsets.push_back(static_cast<int32_t>(end));
  longestSequence = std::max(longestSequence, end - start);
}

void Dataset::add(const Encoding& encoding) {
  ids_.insert(ids_.end(), encoding.ids.begin(), encoding.ids.end());
  offsets_.push_back(std::ssize(ids_));
  firstLengths_.push_back(encoding.firstLength);
}

void Dataset::setLabels(std::vector<float> labels) {
  if (std::ssize(labels) != size()) throw std::logic_error("a data set needs one label for each row");
  labels_ = std::move(labels);
}

PackedBatch Dataset::pack(std::span<const int64_t> rows, int64_t /*epoch*/) const {
  PackedBatch batch;
  for (const int64_t row : rows) {
    batch.labels.push_back(labels_.at(row));
    for (int64_t at = row * choices_; at < (row + 1) * choices_; ++at) {
      batch.append(std::span(ids_).subspan(offsets_[at], offsets_[at + 1] - offsets_[at]), firstLengths_[at]);
    }
  }
  return batch;
}

std::string Dataset::fingerprint() const {
  Digest digest;
  digest.add(std::to_string(size()) + " rows of " + std::to_string(choices_) + "\n");
  digest.add(bytesOf(offsets_)).add(bytesOf(firstLengths_)).add(bytesOf(labels_)).add(bytesOf(ids_));
  return digest.finish();
}

}  // namespace muster::data
