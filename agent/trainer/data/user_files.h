// Reads the user's own CSV, TSV and JSON files, whose columns have names.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "agent/trainer/data/example.h"

namespace muster::data {

struct Columns {
  std::vector<std::string> first;  // Joined by `delimiter`.
  std::vector<std::string> second;
  std::string delimiter;
  std::string label;
  std::vector<std::string> endings;  // For multiple choice, whose columns have fixed names.
  bool readsLabel = true;            // Else the label's column may be absent.
};

// If `columns` names no text column, they are chosen from this file and filled in, so that the next file uses the same.
void readUserFile(const std::filesystem::path& path, Columns& columns, const ExampleSink& sink);

}  // namespace muster::data
