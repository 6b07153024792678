// One row of a data file, still as text.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace muster::data {

struct Example {
  int64_t line = 0;
  std::string first;
  std::optional<std::string> second;
  std::string label;
  std::vector<std::string> endings;  // For multiple choice: each continues `second`.
};

using ExampleSink = std::function<void(const Example&)>;

}  // namespace muster::data
