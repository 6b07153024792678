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

// Each member is described in trainer_option_table.cpp. An empty string is an option that was not given.
struct TrainerOptions {
  std::string modelNameOrPath;
  std::string configName;
  std::map<std::string, std::string> configOverrides;  // Values as typed: the key's present value gives the type.
  std::string tokenizerName;
  std::string modelRevision = "main";
  bool ignoreMismatchedSizes = false;

  std::string taskName;  // In lower case.
  std::string trainFile;
  std::string validationFile;
  std::string dataDir;
  std::vector<std::string> textColumnNames;
  std::vector<std::string> textPairColumnNames;
  std::string textColumnDelimiter = " ";
  std::string labelColumnName = "label";
  std::optional<bool> doRegression;
  int64_t maxSeqLength = 128;
  std::optional<int64_t> maxTrainSamples;
  std::optional<int64_t> maxEvalSamples;

  bool doTrain = false;
  bool doEval = false;
  std::string outputDir;
  int64_t loggingSteps = 500;
  int64_t seed = 42;

  int64_t perDeviceTrainBatchSize = 8;
  int64_t perDeviceEvalBatchSize = 8;
  int64_t gradientAccumulationSteps = 1;
  bool dataloaderDropLast = false;
  double numTrainEpochs = 3;
  std::optional<int64_t> maxSteps;  // Positive where set.

  double learningRate = 5e-5;
  double warmupSteps = 0;  // Use warmupStepCount, which also knows warmupRatio.
  double warmupRatio = 0;
  double adamBeta1 = 0.9;
  double adamBeta2 = 0.999;
  double adamEpsilon = 1e-8;
  double weightDecay = 0;
  double maxGradNorm = 1;  // 0 turns clipping off.
  bool fp16 = false;
  bool bf16 = false;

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
