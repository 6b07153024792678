#include "agent/trainer/progress.h"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <cmath>
#include <cstdio>

#include "common/json.h"
#include "common/text.h"

namespace muster::trainer {
namespace {

constexpr double kSecondsBetweenReports = 0.2;
// logging_steps is 500 by default, which on a CPU is minutes of silence.
constexpr double kLongestSilenceSeconds = 30;

void report(Json content) {
  static const bool wanted = environmentVariable("MUSTER_PROGRESS") == "1";
  if (!wanted) return;
  const std::string line = toText(Json{{"muster", std::move(content)}}) + "\n";
  std::fputs(line.c_str(), stdout);
  std::fflush(stdout);
}

}  // namespace

void startLogging(int rank) {
  spdlog::set_default_logger(spdlog::stderr_logger_mt("trainer"));
  spdlog::set_pattern("%H:%M:%S %l: %v");
  spdlog::set_level(rank == 0 ? spdlog::level::info : spdlog::level::err);
}

void logInfo(const std::string& message) { spdlog::info(message); }
void logWarning(const std::string& message) { spdlog::warn(message); }

void reportModelRevision(const std::string& commit) { report({{"modelRevision", commit}}); }
void reportMetrics(const std::string& allResultsJson) { report({{"metrics", Json::parse(allResultsJson)}}); }

void Progress::Window::add(const StepResult& result) {
  ++steps;
  samples += result.samples;
  tokens += result.tokens;
  if (!std::isfinite(result.loss)) return;
  ++finiteLosses;
  lossSum += result.loss;
}

Progress::Progress(int64_t totalSteps, int64_t loggingSteps) : totalSteps_(totalSteps), loggingSteps_(loggingSteps) {
  report({{"step", 0}, {"totalSteps", totalSteps}, {"epoch", 0}});
}

void Progress::record(const StepResult& result) {
  for (Window* window : {&sinceStart_, &sinceReport_, &sinceLine_, &sinceLogged_}) window->add(result);
  history_.steps = result.step;
  history_.epoch = result.epoch;
  history_.meanLoss = sinceStart_.meanLoss();
  history_.seconds = sinceStart_.stopwatch.seconds();
  const bool last = result.step == totalSteps_;

  if (const double seconds = sinceReport_.stopwatch.seconds(); last || seconds >= kSecondsBetweenReports) {
    Json content = {{"step", result.step},
                    {"totalSteps", totalSteps_},
                    {"epoch", result.epoch},
                    {"learningRate", result.learningRate},
                    {"samplesPerSecond", sinceReport_.samples / seconds},
                    {"tokensPerSecond", sinceReport_.tokens / seconds},
                    {"stepSeconds", seconds / sinceReport_.steps}};
    content["loss"] = result.loss;  // Null, as text, if it is not finite.
    report(std::move(content));
    sinceReport_ = {};
  }

  const bool logged = loggingSteps_ > 0 && result.step % loggingSteps_ == 0;
  if (logged) {
    history_.logged.push_back(result);
    history_.logged.back().loss = sinceLogged_.meanLoss();
    sinceLogged_ = {};
  }
  if (const double seconds = sinceLine_.stopwatch.seconds(); logged || last || seconds >= kLongestSilenceSeconds) {
    spdlog::info("step {}/{}, epoch {:.2f}, loss {:.4f}, gradient norm {:.3g}, learning rate {:.3g}, {:.1f} samples/s",
                 result.step, totalSteps_, result.epoch, sinceLine_.meanLoss(), result.gradientNorm,
                 result.learningRate, sinceLine_.samples / seconds);
    sinceLine_ = {};
  }
}

}  // namespace muster::trainer
