// Splits CSV, TSV and JSON files into records, each with the line on which it starts.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/trainer/data/text_file.h"

namespace muster::data {

struct Record {
  int64_t line = 0;
  std::vector<std::string> fields;
};

enum class Quoting {
  None,          // Quotes are text, as in GLUE.
  WithinAField,  // A field that is quoted as a whole is unquoted, but quotes never hide a delimiter or a line's end.
  Csv,           // RFC 4180.
};

// Passes over records in which every field is blank. The file must outlive the reader.
class DelimitedReader {
 public:
  DelimitedReader(const TextFile& file, char delimiter, Quoting quoting);

  std::optional<Record> next();

  // A second reader, which goes on from the same place.
  DelimitedReader withQuoting(Quoting quoting) const {
    DelimitedReader other = *this;
    other.quoting_ = quoting;
    return other;
  }
  Quoting quoting() const { return quoting_; }

 private:
  std::string readField();

  const TextFile* file_;
  std::string_view rest_;
  char delimiter_;
  Quoting quoting_;
  int64_t line_ = 1;
};

// The number of fields up to the last that is not blank.
size_t filledWidth(const Record& record);

struct JsonRecord {
  int64_t line = 0;
  std::vector<std::string> names;                  // In the file's order.
  std::vector<std::optional<std::string>> values;  // Nothing for null, a list or an object.
};

// Reads objects that follow one another, as in JSON Lines, or that make up one array.
class JsonReader {
 public:
  explicit JsonReader(const TextFile& file);

  std::optional<JsonRecord> next();

 private:
  bool skip(char expected);
  std::string_view takeObject();

  const TextFile* file_;
  std::string_view rest_;
  int64_t line_ = 1;
  bool inArray_ = false;
};

}  // namespace muster::data
