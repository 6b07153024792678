#include "api/checks/rules.h"

#include <fmt/format.h>

#include <algorithm>

#include "api/schema.h"
#include "common/text.h"

namespace muster::api {

void checkRange(const std::string& path, std::optional<int64_t> value, int64_t lowest, int64_t highest,
                Findings& findings) {
  if (!value || (*value >= lowest && *value <= highest)) return;
  findings.fault(path, fmt::format("found {}, but it must be from {} to {}", *value, lowest, highest));
}

void checkChoice(const std::string& path, const std::string& value, const std::vector<std::string>& choices,
                 Findings& findings) {
  if (std::ranges::find(choices, value) != choices.end()) return;
  findings.fault(path, fmt::format("found {}, but it must be one of {}{}", quote(value), join(choices, ", "),
                                   didYouMean(value, choices)));
}

bool hasFault(const Findings& findings, std::string_view path) {
  return std::ranges::any_of(findings.faults, [&](const Finding& fault) { return fault.path == path; });
}

bool isWord(std::string_view text, std::string_view punctuation) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || punctuation.find(c) != std::string_view::npos;
  });
}

bool isDnsLabel(std::string_view text) {
  return text.size() <= 63 && text.find('.') == std::string_view::npos && isDnsSubdomain(text);
}

bool isDnsSubdomain(std::string_view text) {
  return text.size() <= 253 && text == lowercase(text) && std::ranges::all_of(split(text, '.'), [](const auto& part) {
           return isWord(part, "-") && part.front() != '-' && part.back() != '-';
         });
}

}  // namespace muster::api
