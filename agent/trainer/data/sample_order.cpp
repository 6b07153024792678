#include "agent/trainer/data/sample_order.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <utility>

namespace muster::data {
namespace {

std::vector<int64_t> rowsInOrder(int64_t count) {
  std::vector<int64_t> rows(count);
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

}  // namespace

Batches::Batches(std::vector<int64_t> order, Sharding sharding) : order_(std::move(order)), sharding_(sharding) {}

Batches Batches::forTraining(int64_t rowCount, Sharding sharding, uint64_t seed, int64_t epoch, bool dropLast) {
  // The standard fixes what seed_seq and mt19937_64 give, but not what std::shuffle does with it.
  std::seed_seq seeds{seed, seed >> 32U, static_cast<uint64_t>(epoch)};
  std::mt19937_64 random(seeds);
  std::vector<int64_t> order = rowsInOrder(rowCount);
  for (size_t left = order.size(); left > 1; --left) std::swap(order[left - 1], order[random() % left]);
  if (dropLast) order.resize(rowCount - rowCount % (sharding.worldSize * sharding.batchSize));
  return {std::move(order), sharding};
}

Batches Batches::forEvaluation(int64_t rowCount, Sharding sharding) { return {rowsInOrder(rowCount), sharding}; }

int64_t Batches::count() const {
  const int64_t full = sharding_.worldSize * sharding_.batchSize;
  return (std::ssize(order_) + full - 1) / full;
}

int64_t Batches::globalSize(int64_t batch) const {
  const int64_t full = sharding_.worldSize * sharding_.batchSize;
  return std::clamp<int64_t>(std::ssize(order_) - batch * full, 0, full);
}

std::vector<int64_t> Batches::rows(int64_t batch) const {
  const int64_t size = globalSize(batch);
  if (size == 0) return {};
  const auto start = order_.begin() + batch * sharding_.worldSize * sharding_.batchSize;
  // Rounding up gives rank 0 a row whenever there is one.
  const auto shareStart = [&](int64_t rank) {
    return start + (size * rank + sharding_.worldSize - 1) / sharding_.worldSize;
  };
  return {shareStart(sharding_.rank), shareStart(sharding_.rank + 1)};
}

}  // namespace muster::data
