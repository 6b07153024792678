#include "cli/import/fields.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "api/schema.h"
#include "common/text.h"

namespace muster::cli {

Fields::Fields(const Json& map, std::string path, api::Findings& findings)
    : path_(std::move(path)), findings_(&findings) {
  if (map.is_object()) {
    unread_ = map;
  } else if (!map.is_null()) {
    findings.fault(path_, fmt::format("found {}, but it must be a map", api::quote(map)));
  }
}

std::string Fields::pathOf(const std::string& key) const {
  return (path_.empty() ? "" : path_ + ".") + abbreviate(key, 80);
}

std::vector<std::string> Fields::keys() const {
  std::vector<std::string> names;
  for (const auto& [key, value] : unread_.items()) names.push_back(key);
  return names;
}

Json Fields::take(const std::string& key) {
  Json value = peek(key);
  unread_.erase(key);
  return value;
}

Json Fields::takeAs(const std::string& key, const Json& schema) {
  const Json value = take(key);
  return value.is_null() ? value : api::conform(value, schema, pathOf(key), *findings_);
}

std::string Fields::text(const std::string& key) { return lookupText(takeAs(key, {{"type", "string"}}), {}); }

std::optional<int64_t> Fields::count(const std::string& key) {
  const Json value = take(key);
  if (value.is_null()) return std::nullopt;
  // Kubernetes writes some counts as text, and Python's 3600 * 1.5 is 5400.0.
  std::string digits = value.is_string() ? value.get<std::string>() : toText(value);
  if (digits.ends_with(".0")) digits.resize(digits.size() - 2);
  const auto number = parseCount(digits);
  if (!number) {
    fault(key, fmt::format("found {}, but it must be a whole number from 0 to {}", api::quote(value), INT32_MAX));
  }
  return number;
}

std::optional<bool> Fields::flag(const std::string& key) {
  const Json value = takeAs(key, {{"type", "boolean"}});
  return value.is_null() ? std::nullopt : std::optional(value.get<bool>());
}

std::vector<std::string> Fields::words(const std::string& key) {
  std::vector<std::string> list;
  for (const Json& word : takeAs(key, {{"type", "array"}, {"items", {{"type", "string"}}}})) {
    list.push_back(lookupText(word, {}));
  }
  return list;
}

Fields Fields::map(const std::string& key) { return {take(key), pathOf(key), *findings_}; }

std::vector<Fields> Fields::maps(const std::string& key) {
  std::vector<Fields> list;
  for (const Json& item : takeAs(key, {{"type", "array"}, {"items", {{"type", "object"}}}})) {
    list.emplace_back(item, fmt::format("{}[{}]", pathOf(key), list.size()), *findings_);
  }
  return list;
}

void Fields::drop(const std::string& key, std::string_view instead, const Json& sameInMuster) {
  const Json value = take(key);
  if (!asksForNothing(value) && value != sameInMuster) note(key, fmt::format("not carried over; {}", instead));
}

void Fields::dropRest(std::string_view instead) {
  for (const std::string& key : keys()) drop(key, instead);
}

bool asksForNothing(const Json& value) {
  if (value.is_object()) return std::all_of(value.begin(), value.end(), asksForNothing);
  if (value.is_string()) return value.get_ref<const std::string&>().empty();
  return value.empty() || value == Json(false);
}

bool isAmong(std::string_view word, std::string_view spaceSeparatedWords) {
  const std::vector<std::string> words = split(spaceSeparatedWords, ' ');
  return std::ranges::find(words, word) != words.end();
}

std::optional<int64_t> parseCount(std::string_view text) {
  int32_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end() || number < 0) return std::nullopt;
  return number;
}

std::string toObjectName(std::string_view text) {
  constexpr size_t kMaxJobNameLength = 58;
  std::string name = lowercase(text);
  const auto isForeign = [](char c) { return (c < 'a' || c > 'z') && (c < '0' || c > '9') && c != '-'; };
  const auto bothForeign = [&](char left, char right) { return isForeign(left) && isForeign(right); };
  name.erase(std::unique(name.begin(), name.end(), bothForeign), name.end());
  std::ranges::replace_if(name, isForeign, '-');
  name.erase(0, name.find_first_not_of('-'));
  if (name.empty() || name.front() < 'a') name.insert(0, "job-");
  name.resize(std::min(name.size(), kMaxJobNameLength));
  name.erase(name.find_last_not_of('-') + 1);
  return name;
}

}  // namespace muster::cli
