#include "agent/trainer/data/task.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <stdexcept>

#include "agent/trainer/data/glue.h"
#include "agent/trainer/data/labels.h"
#include "agent/trainer/data/text_file.h"
#include "agent/trainer/data/user_files.h"
#include "api/trainer_options.h"
#include "common/text.h"

namespace muster::data {
namespace {

// Every label of a file, and as many of its rows as are used.
struct ReadFile {
  Dataset rows;
  LabelColumn labels;

  Dataset labelled(const Classes& classes, bool acceptIndices = false) && {
    std::vector<float> encoded = encodeLabels(labels, classes, acceptIndices);
    encoded.resize(rows.size());
    rows.setLabels(std::move(encoded));
    return std::move(rows);
  }
};

class Loader {
 public:
  Loader(const api::TrainerOptions& options, const Tokenizer& tokenizer, int64_t maxLength, const Classes& modelClasses)
      : options_(options),
        tokenizer_(tokenizer),
        maxLength_(maxLength),
        modelClasses_(modelClasses),
        glue_(options.taskName.empty() ? nullptr : &glueTask(options.taskName)),
        columns_{options.textColumnNames, options.textPairColumnNames, options.textColumnDelimiter,
                 options.labelColumnName} {}

  Task load() { return glue_ != nullptr ? loadGlue() : loadUserFiles(); }

 private:
  Task loadGlue() {
    Task task{.labelNames = inModelOrder(glue_->labels, modelClasses_), .metrics = glue_->metrics};
    if (!task.isRegression()) task.positiveClass = static_cast<int>(*findClass(task.labelNames, glue_->labels[1]));
    if (options_.doTrain) {
      const std::string name = options_.trainFile.empty() ? "train.tsv" : options_.trainFile;
      task.train = read(name, options_.maxTrainSamples).labelled(task.labelNames);
    }
    if (options_.doEval) {
      const std::vector<GlueTask::DevFile> named = {{options_.validationFile, ""}};
      for (const auto& [name, keySuffix] : options_.validationFile.empty() ? glue_->devFiles : named) {
        task.evaluation.push_back({keySuffix, read(name, options_.maxEvalSamples).labelled(task.labelNames)});
      }
    }
    return task;
  }

  Task loadUserFiles() {
    Task task;
    const bool hasTrainFile = !options_.trainFile.empty();
    if (hasTrainFile) {
      ReadFile train = read(options_.trainFile, options_.doTrain ? options_.maxTrainSamples : 0);
      task.labelNames = inModelOrder(inferClasses(train.labels, options_.doRegression), modelClasses_);
      task.train = std::move(train).labelled(task.labelNames);
    }
    if (options_.doEval) {
      ReadFile validation = read(options_.validationFile, options_.maxEvalSamples);
      if (!hasTrainFile) task.labelNames = classesForEvaluationAlone(validation.labels);
      task.evaluation.push_back({"", std::move(validation).labelled(task.labelNames, !hasTrainFile)});
    }
    if (task.isRegression()) {
      spdlog::info("the labels are values, for regression");
    } else {
      spdlog::info("{} classes: {}", task.labelNames.size(), abbreviate(join(task.labelNames, ", "), 300));
    }
    task.metrics = {task.isRegression() ? Metric::MeanSquaredError : Metric::Accuracy};
    return task;
  }

  // The file may lack some classes, so a model that names its own knows better.
  Classes classesForEvaluationAlone(const LabelColumn& labels) const {
    if (modelClasses_.empty()) return inferClasses(labels, options_.doRegression);
    return options_.doRegression.value_or(modelClasses_.size() == 1) ? Classes() : modelClasses_;
  }

  std::filesystem::path locate(const std::string& name) const {
    const std::filesystem::path folder =
        options_.dataDir.empty() ? environmentVariable("SM_CHANNEL_DATA").value_or("") : options_.dataDir;
    std::filesystem::path path = folder / name;
    if (!std::filesystem::exists(path)) {
      throw std::runtime_error(
          fmt::format("there is no file {}; relative names are read from data_dir, else the input channel \"data\", "
                      "else the working directory",
                      std::filesystem::absolute(path).string()));
    }
    return path;
  }

  ReadFile read(const std::string& name, std::optional<int64_t> mostRows) {
    ReadFile file{.labels = {locate(name)}};
    const std::filesystem::path& path = file.labels.file;
    const ExampleSink sink = [&](const Example& example) {
      const std::string_view label = trim(example.label);
      if (label.empty()) failAt(path, example.line, "the row has no label");
      if (trim(example.first).empty() && trim(example.second.value_or("")).empty())
        failAt(path, example.line, "the row has no text");
      file.labels.rows.push_back({std::string(label), example.line});
      if (!mostRows || file.rows.size() < *mostRows)
        file.rows.add(tokenizer_.encode(example.first, example.second, maxLength_));
    };
    if (glue_ != nullptr) {
      readGlueFile(path, *glue_, sink);
    } else {
      readUserFile(path, columns_, sink);
    }
    if (file.labels.rows.empty()) throw std::runtime_error(path.string() + " has no rows");
    return file;
  }

  const api::TrainerOptions& options_;
  const Tokenizer& tokenizer_;
  int64_t maxLength_;
  const Classes& modelClasses_;
  const GlueTask* glue_;
  Columns columns_;
};

}  // namespace

Task loadTask(const api::TrainerOptions& options, const Tokenizer& tokenizer, int64_t modelPositions,
              const std::vector<std::string>& modelLabels) {
  const int64_t limit = std::min(modelPositions, tokenizer.lengthLimit().value_or(modelPositions));
  if (options.maxSeqLength > limit) {
    spdlog::warn("max_seq_length is {}, but the model takes at most {} tokens; using that", options.maxSeqLength,
                 limit);
  }
  return Loader(options, tokenizer, std::min(options.maxSeqLength, limit), modelLabels).load();
}

}  // namespace muster::data
