#include "agent/trainer/data/dataset.h"

#include <algorithm>
#include <limits>
#include <stdexcept>

namespace muster::data {

void Dataset::add(const Encoding& encoding) {
  ids_.insert(ids_.end(), encoding.ids.begin(), encoding.ids.end());
  offsets_.push_back(std::ssize(ids_));
  firstLengths_.push_back(encoding.firstLength);
}

void Dataset::setLabels(std::vector<float> labels) {
  if (std::ssize(labels) != size()) throw std::logic_error("a data set needs one label for each row");
  labels_ = std::move(labels);
}

PackedBatch Dataset::pack(std::span<const int64_t> rows) const {
  PackedBatch batch;
  for (const int64_t row : rows) {
    batch.labels.push_back(labels_.at(row));
    const int64_t length = offsets_[row + 1] - offsets_[row];
    if (batch.offsets.back() + length > std::numeric_limits<int32_t>::max()) {
      throw std::runtime_error("a batch has over 2^31 tokens; lower the batch size");
    }
    for (int64_t position = 0; position < length; ++position) {
      batch.ids.push_back(ids_[offsets_[row] + position]);
      batch.typeIds.push_back(position < firstLengths_[row] ? 0 : 1);
      batch.positions.push_back(position);
    }
    batch.offsets.push_back(static_cast<int32_t>(batch.ids.size()));
    batch.longestSequence = std::max(batch.longestSequence, length);
  }
  return batch;
}

}  // namespace muster::data
