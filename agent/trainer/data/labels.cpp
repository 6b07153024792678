#include "agent/trainer/data/labels.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <map>
#include <set>
#include <stdexcept>

#include "agent/trainer/data/text_file.h"
#include "agent/trainer/data/unicode.h"
#include "common/text.h"

namespace muster::data {
namespace {

constexpr size_t kMostClasses = 100000;
constexpr std::string_view kAsWritten = "or set do_regression to false to take every label as a class";

bool isWhole(double number) { return std::trunc(number) == number; }

// One spelling for "1", "01" and "1.0", and for the two ways to encode an accent.
std::string canonical(const std::string& label) {
  const std::optional<double> number = parseNumber(label);
  return number && isWhole(*number) && std::abs(*number) < 1e15 ? std::to_string(static_cast<int64_t>(*number))
                                                                : composed(label);
}

std::string comparable(const std::string& label) { return folded(canonical(label)); }

// The same for labels that differ only by a slip of the hand.
std::string gist(const std::string& label) {
  const std::string text = folded(label);
  std::string_view plain = trim(text);
  if (plain.ends_with('.')) plain.remove_suffix(1);
  return std::string(plain);
}

bool hasDecimalComma(std::string label) {
  const size_t comma = label.find(',');
  return comma != std::string::npos && parseNumber(label.replace(comma, 1, ".")).has_value();
}

// Finds classes quickly among many.
class ClassIndex {
 public:
  explicit ClassIndex(const Classes& classes) {
    for (int64_t index = 0; index < std::ssize(classes); ++index) {
      exact_.emplace(classes[index], index);
      loose_.emplace(comparable(classes[index]), index);
    }
  }

  std::optional<int64_t> find(const std::string& name) const {
    if (const auto found = exact_.find(name); found != exact_.end()) return found->second;
    const std::string key = comparable(name);
    return loose_.count(key) == 1 ? std::optional(loose_.find(key)->second) : std::nullopt;
  }

 private:
  std::map<std::string, int64_t> exact_;
  std::multimap<std::string, int64_t> loose_;
};

// Each of these would otherwise become a class of its own without a word.
void refuseLikelyMistakes(const LabelColumn& column, bool mostlyNumbers) {
  static const std::set<std::string> kMissing = {"n/a", "#n/a", "nan", "null", "<na>"};
  std::map<std::string, const WrittenLabel*> firstSpelling;
  for (const WrittenLabel& label : column.rows) {
    const auto fail = [&](const std::string& problem) {
      failAt(column.file, label.line, fmt::format("the label {} {}, {}", quote(label.text), problem, kAsWritten));
    };
    if (hasDecimalComma(label.text)) fail("has a comma; write numbers with a decimal point");
    if (parseNumber(label.text)) continue;
    if (mostlyNumbers) fail("is not a number, unlike most; correct it");
    if (kMissing.contains(lowercase(label.text))) fail("looks like a missing value; correct it");
    const WrittenLabel& first = *firstSpelling.emplace(gist(label.text), &label).first->second;
    if (composed(first.text) != composed(label.text)) {
      fail(fmt::format("is {} on line {}; spell them alike", quote(first.text), first.line));
    }
  }
}

bool looksLikeRegression(const LabelColumn& column) {
  const auto& rows = column.rows;
  const auto numbers =
      std::ranges::count_if(rows, [](const auto& label) { return parseNumber(label.text).has_value(); });
  refuseLikelyMistakes(column, 2 * numbers > std::ssize(rows));
  if (numbers < std::ssize(rows)) return false;
  if (!std::ranges::all_of(rows, [](const auto& label) { return isWhole(*parseNumber(label.text)); })) return true;
  const auto decimal =
      std::ranges::find_if(rows, [](const auto& label) { return label.text.find('.') != std::string::npos; });
  if (decimal == rows.end()) return false;
  failAt(column.file, decimal->line,
         fmt::format("the label {} has a decimal point, yet all are whole numbers; set do_regression to true for "
                     "values or to false for classes",
                     quote(decimal->text)));
}

// A misspelling or a spreadsheet's row of totals looks like this, but so does a rare class.
void warnOfLoneLabel(const LabelColumn& column, const std::map<std::string, int64_t>& counts) {
  const auto lone =
      std::ranges::find_if(column.rows, [&](const auto& label) { return counts.at(canonical(label.text)) == 1; });
  if (lone == column.rows.end()) return;
  spdlog::warn("{}:{}: no other row has the label {}, which becomes a class of its own", column.file.string(),
               lone->line, quote(lone->text));
}

}  // namespace

std::optional<double> parseNumber(std::string_view text) {
  text = trim(text);
  if (text.starts_with('+')) text.remove_prefix(1);
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  const bool fits = std::abs(number) <= std::numeric_limits<float>::max();
  return error == std::errc() && end == text.end() && fits ? std::optional(number) : std::nullopt;
}

Classes inferClasses(const LabelColumn& column, std::optional<bool> regression) {
  if (regression ? *regression : looksLikeRegression(column)) return {};
  std::map<std::string, int64_t> counts;
  for (const WrittenLabel& label : column.rows) {
    ++counts[canonical(label.text)];
    if (counts.size() > kMostClasses) {
      failAt(column.file, label.line,
             fmt::format("over {} different labels; is label_column_name right?", kMostClasses));
    }
  }
  Classes classes;
  for (const auto& [name, count] : counts) classes.push_back(name);
  if (classes.size() < 2) {
    throw std::runtime_error(fmt::format("{}: every row has the label {}; classification needs two or more",
                                         column.file.string(), quote(classes.at(0))));
  }
  warnOfLoneLabel(column, counts);
  if (std::ranges::all_of(classes, [](const auto& name) { return parseNumber(name).has_value(); })) {
    std::ranges::sort(classes, {}, [](const std::string& name) { return std::pair(*parseNumber(name), name); });
  }
  return classes;
}

Classes inModelOrder(const Classes& classes, const Classes& modelClasses) {
  const ClassIndex index(modelClasses);
  std::set<std::optional<int64_t>> found;
  for (const std::string& name : classes) found.insert(index.find(name));
  const bool same =
      !found.contains(std::nullopt) && found.size() == classes.size() && found.size() == modelClasses.size();
  return same ? modelClasses : classes;
}

std::optional<int64_t> findClass(const Classes& classes, const std::string& name) {
  return ClassIndex(classes).find(name);
}

std::vector<float> encodeLabels(const LabelColumn& column, const Classes& classes, bool acceptIndices) {
  const ClassIndex index(classes);
  std::vector<float> encoded;
  encoded.reserve(column.rows.size());
  for (const WrittenLabel& label : column.rows) {
    const std::optional<double> number = parseNumber(label.text);
    const bool isIndex = number && isWhole(*number) && *number >= 0 && *number < static_cast<double>(classes.size());
    if (const auto found = index.find(label.text)) {
      encoded.push_back(static_cast<float>(*found));
    } else if (classes.empty() ? number.has_value() : acceptIndices && isIndex) {
      encoded.push_back(static_cast<float>(*number));
    } else {
      const std::string expected = classes.empty() ? "a number" : "one of " + abbreviate(join(classes, ", "), 200);
      failAt(column.file, label.line, fmt::format("found the label {}; expected {}", quote(label.text), expected));
    }
  }
  return encoded;
}

}  // namespace muster::data
