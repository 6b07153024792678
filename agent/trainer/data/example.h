// One labelled row of a data file, still as text.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace muster::data {

struct Example {
  int64_t line = 0;
  std::string first;
  std::optional<std::string> second;
  std::string label;
};

using ExampleSink = std::function<void(const Example&)>;

}  // namespace muster::data
