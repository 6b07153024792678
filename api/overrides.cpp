#include "api/overrides.h"

#include <fmt/format.h>

#include <charconv>
#include <span>
#include <variant>

#include "api/yaml.h"
#include "common/text.h"

namespace muster::api {
namespace {

constexpr size_t kMaxPathSteps = 32;

using Step = std::variant<std::string, size_t>;

std::string takeKey(std::string_view& path) {
  std::string key;
  while (!path.empty() && path.front() != '.' && path.front() != '[') {
    if (path.front() == '\\' && path.size() > 1) path.remove_prefix(1);
    key += path.front();
    path.remove_prefix(1);
  }
  if (key.empty()) throw std::invalid_argument("the path has an empty name");
  return key;
}

size_t takeIndex(std::string_view& path) {
  size_t index = 0;
  const auto [end, error] = std::from_chars(path.begin(), path.end(), index);
  if (error != std::errc() || end == path.end() || *end != ']') {
    throw std::invalid_argument("a list index is a number in brackets, as in inputs[0].path");
  }
  path.remove_prefix(end - path.begin() + 1);
  return index;
}

std::vector<Step> parsePath(std::string_view path) {
  std::vector<Step> steps = {"spec", takeKey(path)};
  if (steps[1] == steps[0]) throw std::invalid_argument("the path starts inside spec; leave out \"spec.\"");
  while (!path.empty()) {
    if (steps.size() > kMaxPathSteps)
      throw std::invalid_argument(fmt::format("the path has over {} parts", kMaxPathSteps));
    const char separator = path.front();
    path.remove_prefix(1);
    if (separator != '.' && separator != '[') throw std::invalid_argument("a dot must follow the brackets");
    steps.push_back(separator == '[' ? Step(takeIndex(path)) : Step(takeKey(path)));
  }
  return steps;
}

void assign(Json& parent, std::span<const Step> steps, const Json& value) {
  const bool deleting = value.is_null();
  if (steps.empty()) {
    parent = value;
  } else if (const auto* key = std::get_if<std::string>(&steps.front())) {
    if (!parent.is_object() && !parent.is_null()) {
      throw std::invalid_argument(fmt::format("\"{}\" is looked for in {}", *key,
                                              parent.is_array() ? "a list; give an index first" : "what is not a map"));
    }
    if (deleting && !parent.contains(*key)) return;
    if (deleting && steps.size() == 1) {
      parent.erase(*key);
    } else {
      assign(parent[*key], steps.subspan(1), value);
    }
  } else {
    const size_t index = std::get<size_t>(steps.front());
    if (!parent.is_array() && !parent.is_null())
      throw std::invalid_argument("an index is given for what is not a list");
    if (index > parent.size() || (deleting && index == parent.size())) {
      throw std::invalid_argument(fmt::format("index {} is past the end of a list of {}", index, parent.size()));
    }
    if (deleting && steps.size() == 1) {
      parent.erase(index);
    } else {
      assign(parent[index], steps.subspan(1), value);
    }
  }
}

}  // namespace

void applyOverride(Json& job, std::string_view assignment) {
  try {
    const size_t equals = assignment.find('=');
    if (equals == std::string_view::npos) throw std::invalid_argument("expected path=value");
    assign(job, parsePath(trim(assignment.substr(0, equals))),
           parseYamlValue(std::string(assignment.substr(equals + 1))));
  } catch (const std::exception& error) {
    throw std::invalid_argument(fmt::format("--set {}: {}", abbreviate(assignment, 200), error.what()));
  }
}

}  // namespace muster::api
