// The built-in trainer's hyperparameters, under Transformers' names. Admission and muster-train share this parser,
// so both give one verdict. No I/O.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "api/findings.h"
#include "common/json.h"

namespace muster::api {

// Defaults, ranges and meanings are in trainer_option_table.cpp. An empty string is an option that was not given.
struct TrainerOptions {
  TrainerOptions();

  std::string modelNameOrPath;
  std::string configName;
  std::map<std::string, std::string> configOverrides;  // Values as typed: the key's present value gives the type.
  std::string tokenizerName;
  std::string modelRevision;
  bool ignoreMismatchedSizes;

  std::string taskName;  // In lower case.
  std::string trainFile;
  std::string validationFile;
  std::string dataDir;
  std::vector<std::string> textColumnNames;
  std::vector<std::string> textPairColumnNames;
  std::string textColumnDelimiter;
  std::string labelColumnName;
  std::optional<bool> doRegression;
  int64_t maxSeqLength;
  std::optional<int64_t> maxTrainSamples;
  std::optional<int64_t> maxEvalSamples;

  bool doTrain;
  bool doEval;
  std::string outputDir;
  int64_t loggingSteps;
  int64_t seed;

  int64_t perDeviceTrainBatchSize;
  int64_t perDeviceEvalBatchSize;
  int64_t gradientAccumulationSteps;
  bool dataloaderDropLast;
  double numTrainEpochs;
  std::optional<int64_t> maxSteps;  // Positive where set.

  double learningRate;
  double warmupSteps;  // Use warmupStepCount, which also knows warmupRatio.
  double warmupRatio;
  double adamBeta1;
  double adamBeta2;
  double adamEpsilon;
  double weightDecay;
  double maxGradNorm;  // 0 turns clipping off.
  bool fp16;
  bool bf16;

  // Where config.json and the tokenizer come from.
  const std::string& configSource() const { return configName.empty() ? modelNameOrPath : configName; }
  const std::string& tokenizerSource() const {
    if (!tokenizerName.empty()) return tokenizerName;
    return modelNameOrPath.empty() ? configName : modelNameOrPath;
  }

  int64_t warmupStepCount(int64_t totalSteps) const;

  // Whether files are read from the input channel `data`.
  bool needsDataChannel() const;
};

// Adds every fault to `findings`, each under `pathPrefix` and the option's name. An option at fault keeps its default.
TrainerOptions parseTrainerOptions(const Json& hyperparameters, const std::string& pathPrefix, Findings& findings);

// Turns `--name value`, `--name=value` and bare flags (without the program's name) into what parseTrainerOptions takes.
Json hyperparametersFromArguments(const std::vector<std::string>& arguments, Findings& findings);

// The list of options for `muster-train --help`.
std::string trainerOptionsHelp();

}  // namespace muster::api
