#include "api/trainer_options.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <filesystem>
#include <set>

#include "api/trainer_option_table.h"
#include "api/trainer_option_values.h"
#include "common/text.h"

namespace muster::api {
namespace {

const std::vector<std::string> kGlueTasks = {"cola", "mnli", "mrpc", "qnli", "qqp", "rte", "sst2", "stsb", "wnli"};
const std::vector<std::string> kUnbuiltTasks = {"mlm", "pretrain", "swag"};
const std::vector<std::string> kFileExtensions = {".csv", ".tsv", ".json", ".jsonl", ".ndjson"};

bool has(const std::vector<std::string>& names, const std::string& name) {
  return std::ranges::find(names, name) != names.end();
}

std::string withUnderscores(std::string name) {
  std::ranges::replace(name, '-', '_');
  return name;
}

bool isOptionName(std::string_view word) {
  return word.size() > 2 && word.starts_with("--") && std::isalpha(static_cast<unsigned char>(word[2])) != 0;
}

std::string shown(const Json& value) { return abbreviate(toText(value), 80); }

template <typename Table>
const auto* findByName(const Table& table, std::string_view name) {
  const auto found = std::ranges::find_if(table, [&](const auto& entry) { return entry.name == name; });
  return found == table.end() ? nullptr : &*found;
}

class Parser {
 public:
  Parser(const std::string& pathPrefix, Findings& findings) : pathPrefix_(pathPrefix), findings_(findings) {}

  TrainerOptions parse(const Json& hyperparameters) {
    for (const auto& [key, value] : hyperparameters.items()) read(key, value);
    if (options_.maxSteps <= 0) options_.maxSteps.reset();
    checkModelAndActions();
    checkData();
    checkColumns();
    checkOptimisation();
    return options_;
  }

 private:
  void fault(const std::string& name, std::string message) {
    findings_.fault(pathPrefix_ + abbreviate(name, 80), std::move(message));
  }
  void warn(const std::string& name, std::string message) { findings_.warn(pathPrefix_ + name, std::move(message)); }

  // Also true of an option at fault, so that one mistake is not reported again as something missing.
  bool given(const std::string& name) const { return given_.contains(name); }

  void read(const std::string& key, const Json& value) {
    const std::string name = withUnderscores(key);
    if (value.is_null() || value == "null") return;
    if (value.is_string() && value.get_ref<const std::string&>().empty() && name != "text_column_delimiter") return;
    if (!given_.insert(name).second) return fault(key, "is given twice, with dashes and with underscores; keep one");

    if (const TrainerOption* option = findByName(trainerOptionTable(), name)) {
      if (value.is_string() && isOptionName(value.get<std::string>())) {
        return fault(key, "found " + shown(value) + ", which a command line would take for the next option");
      }
      if (assignOption(*option, value, options_)) return;
      unreadable_.insert(name);
      const bool needsQuotes = option->accepts() == "text" && !value.is_structured();
      fault(key, fmt::format("found {}; expected {}{}", shown(value), option->accepts(),
                             needsQuotes ? " (put it in quotes)" : ""));
    } else if (const FixedTrainerOption* fixed = findByName(fixedTrainerOptionTable(), name)) {
      checkFixed(key, *fixed, value);
    } else {
      reportUnknown(key, name);
    }
  }

  void checkFixed(const std::string& key, const FixedTrainerOption& option, const Json& value) {
    // No value is shown here, as some of these hold secrets.
    if (option.values.empty()) return fault(key, "is not supported yet; remove it");
    const std::vector<std::string> accepted = split(option.values, ',');
    if (std::ranges::any_of(accepted, [&](const std::string& text) { return meansTheSame(value, text); })) return;
    fault(key, fmt::format("{} is not supported yet; use {}, or remove it", shown(value), join(accepted, " or ")));
  }

  void reportUnknown(const std::string& key, const std::string& name) {
    // What other training scripts call these, too far off to be found by spelling.
    static const std::map<std::string, std::string> kSynonyms = {{"batch_size", "per_device_train_batch_size"},
                                                                 {"train_batch_size", "per_device_train_batch_size"},
                                                                 {"eval_batch_size", "per_device_eval_batch_size"},
                                                                 {"epochs", "num_train_epochs"},
                                                                 {"num_epochs", "num_train_epochs"},
                                                                 {"lr", "learning_rate"},
                                                                 {"max_length", "max_seq_length"},
                                                                 {"model", "model_name_or_path"},
                                                                 {"model_id", "model_name_or_path"},
                                                                 {"model_name", "model_name_or_path"},
                                                                 {"eval_file", "validation_file"},
                                                                 {"task", "task_name"}};
    std::vector<std::string> names;
    for (const auto& option : trainerOptionTable()) names.emplace_back(option.name);
    for (const auto& option : fixedTrainerOptionTable()) names.emplace_back(option.name);
    const std::string word = kSynonyms.contains(name) ? kSynonyms.at(name) : name;
    const std::string hint = didYouMean(word, names);
    if (!hint.empty()) misspelt_.insert(nearest(word, names));
    fault(key, "is not a hyperparameter of the built-in trainer" + hint);
  }

  bool attempted(const std::string& name) const { return given(name) || misspelt_.contains(name); }
  bool uncertain(const std::string& name) const { return unreadable_.contains(name) || misspelt_.contains(name); }

  void checkModelAndActions() {
    if (!attempted("model_name_or_path") && !attempted("config_name")) {
      fault("model_name_or_path", "is missing; give a Hub name or a folder, or config_name for random weights");
    }
    if (!options_.doTrain && !options_.doEval && !uncertain("do_train") && !uncertain("do_eval")) {
      fault("do_train", "there is nothing to do; set do_train, do_eval or both to true");
    }
  }

  void checkData() {
    const std::string task = options_.taskName = lowercase(options_.taskName);
    if (has(kUnbuiltTasks, task)) {
      return fault("task_name",
                   fmt::format("{} is not supported yet; use one of {}", shown(task), join(kGlueTasks, ", ")));
    }
    if (!task.empty() && !has(kGlueTasks, task)) {
      fault("task_name", fmt::format("found {}; expected one of {}{}", shown(task), join(kGlueTasks, ", "),
                                     didYouMean(task, kGlueTasks)));
    }
    checkFile("train_file", options_.trainFile, "do_train", options_.doTrain);
    checkFile("validation_file", options_.validationFile, "do_eval", options_.doEval);
    if (given("validation_file") && options_.doTrain && !options_.doEval && !uncertain("do_eval")) {
      warn("validation_file", "has no effect unless do_eval is true");
    }
  }

  void checkFile(const std::string& name, const std::string& file, std::string_view action, bool needed) {
    if (needed && !attempted(name) && !attempted("task_name")) {
      fault(name, fmt::format("is missing; {} needs it, or a task_name", action));
    }
    if (file.empty()) return;
    const std::string extension = lowercase(std::filesystem::path(file).extension().string());
    if (!options_.taskName.empty() && extension != ".tsv") {
      fault(name, fmt::format("found {} together with task_name {}; remove task_name to use your own files, or name "
                              "a .tsv file in the task's layout",
                              shown(file), shown(options_.taskName)));
    } else if (!has(kFileExtensions, extension)) {
      fault(name, fmt::format("found {}; expected a name that ends in {}", shown(file), join(kFileExtensions, ", ")));
    }
  }

  void checkColumns() {
    if (!options_.taskName.empty()) {
      for (const char* name : {"text_column_names", "text_pair_column_names", "text_column_delimiter",
                               "label_column_name", "do_regression"}) {
        if (given(name)) fault(name, "is for your own files, and task_name already decides it; remove one of the two");
      }
      return;
    }
    if (given("text_pair_column_names") && !attempted("text_column_names")) {
      fault("text_column_names", "is missing; text_pair_column_names needs it for the first text of the pair");
    }
    const std::string& label = options_.labelColumnName;
    if (has(options_.textColumnNames, label) || has(options_.textPairColumnNames, label)) {
      fault("label_column_name", shown(label) + " is also named as a text column; the label needs a column of its own");
    }
  }

  void checkOptimisation() {
    if (options_.fp16 && options_.bf16) fault("fp16", "is true together with bf16; choose one");
    if (options_.warmupSteps > 0 && options_.warmupRatio > 0) {
      warn("warmup_ratio", "has no effect, because warmup_steps is set");
    }
  }

  const std::string& pathPrefix_;
  Findings& findings_;
  TrainerOptions options_;
  std::set<std::string> given_;
  std::set<std::string> unreadable_;
  std::set<std::string> misspelt_;
};

}  // namespace

TrainerOptions::TrainerOptions() {
  for (const TrainerOption& option : trainerOptionTable()) {
    if (!option.defaultValue.empty()) assignOption(option, option.defaultValue, *this);
  }
}

int64_t TrainerOptions::warmupStepCount(int64_t totalSteps) const {
  if (warmupSteps >= 1) return static_cast<int64_t>(warmupSteps);
  const double share = warmupSteps > 0 ? warmupSteps : warmupRatio;
  return static_cast<int64_t>(std::ceil(static_cast<double>(totalSteps) * share));
}

bool TrainerOptions::needsDataChannel() const {
  const auto isInChannel = [&](const std::string& file) {
    return file.empty() ? !taskName.empty() : !file.starts_with('/');
  };
  // Without do_train a named train_file is still read, for its labels.
  const bool readsTrainFile = doTrain || (taskName.empty() && !trainFile.empty());
  return dataDir.empty() && ((readsTrainFile && isInChannel(trainFile)) || (doEval && isInChannel(validationFile)));
}

TrainerOptions parseTrainerOptions(const Json& hyperparameters, const std::string& pathPrefix, Findings& findings) {
  if (hyperparameters.is_object() || hyperparameters.is_null())
    return Parser(pathPrefix, findings).parse(hyperparameters);
  findings.fault(pathPrefix.substr(0, pathPrefix.find_last_not_of(".-") + 1),
                 "found " + shown(hyperparameters) + "; expected a map of names to values");
  return {};
}

Json hyperparametersFromArguments(const std::vector<std::string>& arguments, Findings& findings) {
  Json hyperparameters = Json::object();
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& word = arguments[i];
    if (!isOptionName(word)) {
      findings.fault("", "found " + shown(word) + " among the arguments; expected --name value");
      continue;
    }
    const size_t equals = word.find('=');
    Json& value = hyperparameters[withUnderscores(word.substr(0, equals).substr(2))];
    if (equals != std::string::npos) {
      value = word.substr(equals + 1);
    } else if (i + 1 < arguments.size() && !isOptionName(arguments[i + 1])) {
      value = arguments[++i];
    } else {
      value = true;
    }
  }
  return hyperparameters;
}

}  // namespace muster::api
