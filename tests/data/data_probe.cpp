// Shows Python tests what the trainer's data code does. Each command prints JSON.
//   data-probe tokenize FOLDER MAX_LENGTH              for each line of input, ["text"] or ["first", "second"]
//   data-probe order ROWS RANKS BATCH_SIZE SEED EPOCH  the row numbers of each batch, by rank
//   data-probe task MODEL_LABELS --name value ...      the rows that muster-train would read; labels as "a,b" or ""
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <iostream>
#include <numeric>

#include "agent/trainer/data/sample_order.h"
#include "agent/trainer/data/task.h"
#include "api/trainer_options.h"
#include "common/text.h"

namespace muster::data {
namespace {

using Arguments = std::vector<std::string>;

constexpr int64_t kModelPositions = 512;

Json tokenize(const Arguments& arguments) {
  const Tokenizer tokenizer(arguments.at(1));
  Json encodings = Json::array();
  for (std::string line; std::getline(std::cin, line);) {
    const Arguments texts = Json::parse(line);
    const auto second = texts.size() > 1 ? std::optional<std::string_view>(texts[1]) : std::nullopt;
    const Encoding encoding = tokenizer.encode(texts.at(0), second, std::stoll(arguments.at(2)));
    encodings.push_back({{"ids", encoding.ids}, {"firstLength", encoding.firstLength}});
  }
  return encodings;
}

Json order(const Arguments& arguments) {
  const auto number = [&](size_t index) { return std::stoll(arguments.at(index)); };
  Json rows = Json::array();
  for (int64_t rank = 0; rank < number(2); ++rank) {
    const auto batches = Batches::forTraining(number(1), {rank, number(2), number(3)}, number(4), number(5), false);
    for (int64_t batch = 0; batch < batches.count(); ++batch) rows[batch].push_back(batches.rows(batch));
  }
  return rows;
}

Json describe(const Dataset& dataset) {
  Json ids = Json::array();
  for (int64_t row = 0; row < dataset.size(); ++row) ids.push_back(dataset.pack({&row, 1}).ids);
  return {{"ids", ids}, {"labels", dataset.labels()}};
}

Json task(const Arguments& arguments) {
  api::Findings findings;
  const Arguments modelLabels = arguments.at(1).empty() ? Arguments() : split(arguments[1], ',');
  const Json hyperparameters = api::hyperparametersFromArguments({arguments.begin() + 2, arguments.end()}, findings);
  const api::TrainerOptions options = api::parseTrainerOptions(hyperparameters, "--", findings);
  if (!findings.ok()) throw std::runtime_error(findings.faults[0].text());

  const Task loaded = loadTask(options, Tokenizer(options.tokenizerSource()), kModelPositions, modelLabels);
  Json result = {{"classes", loaded.labelNames}, {"positive", loaded.positiveClass}, {"train", describe(loaded.train)}};
  for (const EvaluationSet& set : loaded.evaluation) {
    result["eval" + set.keySuffix] = describe(set.rows);
    for (const auto& score : loaded.score(set, set.rows.labels()))
      result["metrics"].push_back(score.first + set.keySuffix);
  }
  return result;
}

}  // namespace
}  // namespace muster::data

int main(int argc, char** argv) {
  using namespace muster::data;
  spdlog::set_default_logger(spdlog::stderr_logger_st("data"));
  try {
    const Arguments arguments(argv + 1, argv + argc);
    const std::map<std::string, decltype(&task)> commands = {{"tokenize", tokenize}, {"order", order}, {"task", task}};
    std::cout << muster::toText(commands.at(arguments.at(0))(arguments)) << '\n';
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
