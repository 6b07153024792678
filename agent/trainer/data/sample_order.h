// Which rows each rank takes, and when. The global batches depend only on the seed, the epoch and their size, so two
// ranks see what one rank sees at twice the batch. Results are the same on every platform.
#pragma once

#include <cstdint>
#include <vector>

namespace muster::data {

struct Sharding {
  int64_t rank = 0;
  int64_t worldSize = 1;
  int64_t batchSize = 1;  // Of one rank.
};

// Cuts a list of rows into global batches of worldSize * batchSize, and each of those evenly among the ranks.
// No row is repeated to fill the last batch, so a rank's share of it may be empty.
class Batches {
 public:
  // One epoch, from 0, in shuffled order. `dropLast` leaves out a short last batch.
  static Batches forTraining(int64_t rowCount, Sharding sharding, uint64_t seed, int64_t epoch, bool dropLast);
  // Every row once, in order.
  static Batches forEvaluation(int64_t rowCount, Sharding sharding);

  // The same on every rank and in every epoch.
  int64_t count() const;
  // The rows of all ranks together in this batch: what a mean loss divides by.
  int64_t globalSize(int64_t batch) const;
  // This rank's rows of this batch.
  std::vector<int64_t> rows(int64_t batch) const;

 private:
  Batches(std::vector<int64_t> order, Sharding sharding);

  std::vector<int64_t> order_;
  Sharding sharding_;
};

}  // namespace muster::data
