#include "agent/trainer/results.h"

#include <unistd.h>

#include <cmath>
#include <system_error>

#include "common/files.h"
#include "common/text.h"

namespace muster::trainer {
namespace {

double rounded(double value, double unitsInOne) { return std::round(value * unitsInOne) / unitsInOne; }

Json speeds(double seconds, double samples, int64_t steps) {
  return {{"runtime", rounded(seconds, 1e4)},
          {"samples_per_second", rounded(samples / seconds, 1e3)},
          {"steps_per_second", rounded(static_cast<double>(steps) / seconds, 1e3)}};
}

Json renamed(const Json& figures, const std::string& prefix, const std::string& suffix) {
  Json result = Json::object();
  for (const auto& [key, value] : figures.items()) result[prefix + key + suffix] = value;
  return result;
}

void writeJson(const std::filesystem::path& file, const Json& content) {
  writeFileAtomically(file, toText(content, 4) + "\n");
}

Json logEntry(const StepResult& result) {
  Json entry = {{"step", result.step}, {"epoch", result.epoch}, {"learning_rate", result.learningRate}};
  // JSON has no way to spell what fp16's overflows give.
  if (std::isfinite(result.loss)) entry["loss"] = result.loss;
  if (std::isfinite(result.gradientNorm)) entry["grad_norm"] = result.gradientNorm;
  return entry;
}

}  // namespace

Results::Results(const api::TrainerOptions& options)
    : options_(options),
      folder_(options.outputDir.empty() ? environmentVariable("SM_MODEL_DIR").value_or("/opt/ml/model")
                                        : options.outputDir) {
  const std::string failure = "cannot write to output_dir " + folder_.string();
  std::error_code error;
  std::filesystem::create_directories(folder_, error);
  if (error) throw std::system_error(error, failure);
  std::string probe = folder_ / ".muster-XXXXXX";
  const FileDescriptor file(::mkstemp(probe.data()));
  if (file.get() < 0 || ::unlink(probe.c_str()) != 0 || ::write(file.get(), "\n", 1) != 1) throwErrno(failure);
}

void Results::writeTraining(const History& history, int64_t rows, int worldSize) {
  const double globalBatch =
      static_cast<double>(options_.perDeviceTrainBatchSize) * options_.gradientAccumulationSteps * worldSize;
  const double samples = options_.maxSteps ? history.steps * globalBatch : rows * options_.numTrainEpochs;
  Json figures = speeds(history.seconds, samples, history.steps);
  figures["loss"] = history.meanLoss;
  figures["samples"] = rows;
  Json results = renamed(figures, "train_", "");
  results["epoch"] = *(epoch_ = history.epoch);

  Json log = Json::array();
  for (const StepResult& result : history.logged) log.push_back(logEntry(result));
  log.push_back(results);
  log.back()["step"] = history.steps;
  writeJson(folder_ / "trainer_state.json", {{"epoch", history.epoch},
                                             {"global_step", history.steps},
                                             {"max_steps", history.steps},
                                             {"num_train_epochs", static_cast<int64_t>(std::ceil(history.epoch))},
                                             {"logging_steps", options_.loggingSteps},
                                             {"train_batch_size", options_.perDeviceTrainBatchSize},
                                             {"log_history", std::move(log)}});
  writeJson(folder_ / "train_results.json", results);
  // An earlier run's scores are not this model's.
  std::filesystem::remove(folder_ / "eval_results.json");
  all_ = std::move(results);
  writeJson(folder_ / "all_results.json", all_);
}

void Results::writeEvaluation(const std::vector<Evaluation>& evaluations) {
  Json results = Json::object();
  for (const Evaluation& evaluation : evaluations) {
    Json figures = speeds(evaluation.seconds, static_cast<double>(evaluation.samples), evaluation.batches);
    figures.update(Json(evaluation.scores));
    figures["samples"] = evaluation.samples;
    results.update(renamed(figures, "eval_", evaluation.keySuffix));
  }
  if (epoch_) results["epoch"] = *epoch_;
  writeJson(folder_ / "eval_results.json", results);

  // As in Transformers, evaluating a model in its own folder keeps the figures of its training.
  if (const auto training = folder_ / "train_results.json"; !epoch_ && std::filesystem::exists(training)) {
    if (Json earlier = Json::parse(readFile(training), nullptr, false); earlier.is_object()) all_ = std::move(earlier);
  }
  all_.update(results);
  writeJson(folder_ / "all_results.json", all_);
}

std::string Results::all() const { return toText(all_); }

}  // namespace muster::trainer
