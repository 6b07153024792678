#include "agent/trainer/data/records.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

#include "agent/trainer/data/json_file.h"
#include "common/text.h"

namespace muster::data {
namespace {

constexpr size_t kLargestField = size_t{16} << 20U;
constexpr size_t kMostColumns = 20000;

// The content of the quoted field at the start of `text`, which is then removed. Nothing if it is never closed.
std::optional<std::string> takeQuoted(std::string_view& text) {
  std::string content;
  for (size_t start = 1;;) {
    const size_t end = text.find('"', start);
    if (end == std::string_view::npos) return std::nullopt;
    content += text.substr(start, end - start);
    if (!text.substr(end).starts_with("\"\"")) {
      text.remove_prefix(end + 1);
      return content;
    }
    content += '"';
    start = end + 2;
  }
}

void skipSpaces(std::string_view& text) { text.remove_prefix(std::min(text.find_first_not_of(' '), text.size())); }

}  // namespace

DelimitedReader::DelimitedReader(const TextFile& file, char delimiter, Quoting quoting)
    : file_(&file), rest_(file.text()), delimiter_(delimiter), quoting_(quoting) {}

std::optional<Record> DelimitedReader::next() {
  while (!rest_.empty()) {
    Record record{line_};
    for (bool more = true; more;) {
      record.fields.push_back(readField());
      if (record.fields.back().size() > kLargestField) file_->fail(record.line, "a field is over the limit of 16 MiB");
      if (record.fields.size() > kMostColumns) file_->fail(record.line, fmt::format("over {} columns", kMostColumns));
      more = rest_.starts_with(delimiter_);
      if (!rest_.empty()) rest_.remove_prefix(1);
    }
    ++line_;
    if (filledWidth(record) > 0) return record;
  }
  return std::nullopt;
}

std::string DelimitedReader::readField() {
  const auto isEnd = [&](char c) { return c == delimiter_ || c == '\n'; };
  const std::string_view plain(rest_.begin(), std::ranges::find_if(rest_, isEnd));
  std::string_view inside = trim(plain);
  if (quoting_ == Quoting::Csv && inside.starts_with('"')) {
    rest_.remove_prefix(inside.data() - rest_.data());
    std::optional<std::string> content = takeQuoted(rest_);
    skipSpaces(rest_);
    if (!content || !(rest_.empty() || isEnd(rest_[0]))) {
      file_->fail(
          line_,
          fmt::format("the quoted field that starts {} does not end with a quote; write a quote within it as \"\"",
                      quote(plain)));
    }
    line_ += std::ranges::count(*content, '\n');
    return *std::move(content);
  }
  rest_.remove_prefix(plain.size());
  if (quoting_ == Quoting::WithinAField && inside.starts_with('"')) {
    if (auto content = takeQuoted(inside); content && inside.empty()) return *std::move(content);
  }
  return std::string(plain);
}

size_t filledWidth(const Record& record) {
  size_t width = record.fields.size();
  while (width > 0 && trim(record.fields[width - 1]).empty()) --width;
  return width;
}

JsonReader::JsonReader(const TextFile& file) : file_(&file), rest_(file.text()) { inArray_ = skip('['); }

// Passes over white space, and over `expected` if that comes next.
bool JsonReader::skip(char expected) {
  for (; !rest_.empty() && trim(rest_.substr(0, 1)).empty(); rest_.remove_prefix(1)) line_ += rest_[0] == '\n' ? 1 : 0;
  if (!rest_.starts_with(expected)) return false;
  rest_.remove_prefix(1);
  return true;
}

// Only finds where the object ends; the parser judges it.
std::string_view JsonReader::takeObject() {
  int depth = 0;
  bool inString = false;
  size_t end = 0;
  do {
    const char c = rest_[end++];
    if (inString && c == '\n') break;
    if (inString && c == '\\') ++end;
    if (c == '"') inString = !inString;
    if (!inString && (c == '{' || c == '[')) ++depth;
    if (!inString && (c == '}' || c == ']')) --depth;
    if (depth > kDeepestJsonNesting) file_->fail(line_, fmt::format("nested over {} levels deep", kDeepestJsonNesting));
    if (end > kLargestField) file_->fail(line_, "the object does not end within the limit of 16 MiB");
  } while (depth > 0 && end < rest_.size());
  const std::string_view object = rest_.substr(0, end);
  rest_.remove_prefix(object.size());
  line_ += std::ranges::count(object, '\n');
  return object;
}

std::optional<JsonRecord> JsonReader::next() {
  skip(',');
  if (skip(']') && !std::exchange(inArray_, false)) file_->fail(line_, "found ] where an object should start");
  if (trim(rest_).empty()) {
    if (inArray_) file_->fail(line_, "the array is never closed; the file may be cut short");
    return std::nullopt;
  }
  if (rest_[0] != '{') {
    file_->fail(line_, fmt::format(R"(found {}; expected an object such as {{"text": "...", "label": 1}})",
                                   quote(rest_.substr(0, rest_.find('\n')))));
  }
  JsonRecord record{line_};
  const auto noteName = [&](int depth, Json::parse_event_t event, Json& key) {
    if (depth == 1 && event == Json::parse_event_t::key) record.names.push_back(key.get<std::string>());
    return true;
  };
  Json object;
  try {
    object = Json::parse(takeObject(), noteName);
  } catch (const Json::exception& error) {
    file_->fail(record.line, "this object is not valid JSON: " + describeSyntaxError(error));
  }
  if (object.size() != record.names.size()) file_->fail(record.line, "the object has one key twice");
  for (const std::string& name : record.names) {
    const Json& value = object[name];
    if (value.is_null() || value.is_structured()) {
      record.values.emplace_back();
    } else {
      record.values.emplace_back(value.is_string() ? value.get<std::string>() : toText(value));
    }
  }
  return record;
}

}  // namespace muster::data
