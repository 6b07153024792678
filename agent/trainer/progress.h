// What the trainer says while it runs: lines for people on standard error and, with MUSTER_PROGRESS=1, one-line JSON
// reports for the agent on standard output. Not thread-safe.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace muster::trainer {

using Metrics = std::map<std::string, double>;

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// One weight update, over all ranks.
struct StepResult {
  int64_t step = 0;  // From 1.
  double epoch = 0;
  double loss = 0;
  double gradientNorm = 0;
  double learningRate = 0;
  int64_t samples = 0;
  int64_t tokens = 0;
};

// A finished run.
struct History {
  std::vector<StepResult> logged;  // Every logging_steps; the loss is the mean since the one before.
  int64_t steps = 0;
  double epoch = 0;
  double meanLoss = 0;
  double seconds = 0;
};

// Only rank 0 says what is the same on every rank.
void startLogging(int rank);
void logInfo(const std::string& message);
void logWarning(const std::string& message);

void reportModelRevision(const std::string& commit);
void reportMetrics(const std::string& allResultsJson);

// Follows the steps of one run, from its construction.
class Progress {
 public:
  Progress(int64_t totalSteps, int64_t loggingSteps);

  void record(const StepResult& result);
  const History& history() const { return history_; }

 private:
  // The steps since some moment.
  struct Window {
    Stopwatch stopwatch;
    int64_t steps = 0;
    int64_t samples = 0;
    int64_t tokens = 0;
    int64_t finiteLosses = 0;
    double lossSum = 0;

    void add(const StepResult& result);
    double meanLoss() const { return lossSum / static_cast<double>(finiteLosses); }
  };

  int64_t totalSteps_;
  int64_t loggingSteps_;
  Window sinceStart_, sinceReport_, sinceLine_, sinceLogged_;
  History history_;
};

}  // namespace muster::trainer
