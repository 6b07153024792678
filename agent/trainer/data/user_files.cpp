#include "agent/trainer/data/user_files.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <limits>

#include "agent/trainer/data/records.h"
#include "common/text.h"

namespace muster::data {
namespace {

using Names = std::vector<std::string>;

constexpr int kMostTitleRows = 20;

std::string comparable(std::string_view name) { return lowercase(trim(name)); }

bool hasColumn(const Names& names, std::string_view wanted) {
  return std::ranges::any_of(names, [&](const auto& name) { return comparable(name) == comparable(wanted); });
}

std::string listed(const Names& names) {
  Names quotedNames(names.size());
  std::ranges::transform(names, quotedNames.begin(), quote);
  return abbreviate(join(quotedNames, ", "), 300);
}

// Spreadsheets, pandas and `datasets` add these, and they are never text to learn from.
bool isRowNumber(std::string_view name) {
  const std::string plain = comparable(name);
  return plain.empty() || plain == "id" || plain == "idx" || plain == "index" || plain.starts_with("unnamed: ") ||
         plain.starts_with("__index_level_");
}

// Data sets often come with the label spelt out beside it, and a model that read that would learn nothing else.
bool restatesLabel(std::string_view name, std::string_view label) {
  return comparable(name).starts_with(comparable(label) + "_");
}

const std::vector<Names> kUsualTexts = {{"sentence1", "sentence2"},
                                        {"premise", "hypothesis"},
                                        {"question1", "question2"},
                                        {"question", "sentence"},
                                        {"text", "text_pair"},
                                        {"text"},
                                        {"sentence"}};

// The one or two of `candidates` that hold the text; none where that would be a guess.
Names textColumnsAmong(const Names& candidates) {
  for (const Names& usual : kUsualTexts) {
    if (std::ranges::all_of(usual, [&](const auto& name) { return hasColumn(candidates, name); })) return usual;
  }
  return candidates.size() <= 2 ? candidates : Names();
}

// Where the wanted columns are among a header's or an object's names.
class Layout {
 public:
  Layout(const TextFile& file, int64_t line, const Names& names, Columns& columns)
      : file_(file), line_(line), names_(names), delimiter_(columns.delimiter) {
    if (columns.readsLabel) label_ = indexOf(columns.label, "label_column_name");
    if (columns.first.empty()) choose(columns);
    const bool fixed = !columns.endings.empty();
    for (const auto& name : columns.first) first_.push_back(indexOf(name, fixed ? "" : "text_column_names"));
    for (const auto& name : columns.second) second_.push_back(indexOf(name, fixed ? "" : "text_pair_column_names"));
    for (const auto& name : columns.endings) endings_.push_back(indexOf(name, ""));
  }

  // `field` gives the text of the column at an index.
  Example example(int64_t line, const std::function<std::string(size_t)>& field) const {
    const auto fields = [&](const std::vector<size_t>& indices) {
      Names parts(indices.size());
      std::ranges::transform(indices, parts.begin(), field);
      return parts;
    };
    return {line, join(fields(first_), delimiter_),
            second_.empty() ? std::nullopt : std::optional(join(fields(second_), delimiter_)),
            label_ ? field(*label_) : "", fields(endings_)};
  }

 private:
  size_t indexOf(const std::string& wanted, std::string_view option) const {
    const bool hasExactly = std::ranges::find(names_, wanted) != names_.end();
    const auto matches = [&](const auto& name) {
      return hasExactly ? name == wanted : comparable(name) == comparable(wanted);
    };
    const auto count = std::ranges::count_if(names_, matches);
    if (count > 1) file_.fail(line_, fmt::format("{} columns are named {}; rename all but one", count, quote(wanted)));
    if (count == 0) {
      file_.fail(line_, fmt::format("there is no column {} among {}{}", quote(wanted), listed(names_),
                                    option.empty() ? "" : fmt::format("; {} can name another", option)));
    }
    return std::ranges::find_if(names_, matches) - names_.begin();
  }

  void choose(Columns& columns) const {
    Names candidates;
    for (const std::string& name : names_) {
      const bool isLabel = label_ ? name == names_[*label_] : comparable(name) == comparable(columns.label);
      if (!isLabel && !isRowNumber(name) && !restatesLabel(name, columns.label)) candidates.push_back(name);
    }
    if (candidates.empty()) file_.fail(line_, "there is no text column among " + listed(names_));
    const Names texts = textColumnsAmong(candidates);
    if (texts.empty()) {
      file_.fail(line_, fmt::format("the text could be in any of {}; set text_column_names", listed(candidates)));
    }
    columns.first = {texts[0]};
    if (texts.size() > 1) columns.second = {texts[1]};
    std::erase_if(candidates, [&](const auto& name) { return hasColumn(texts, name); });
    spdlog::log(candidates.empty() ? spdlog::level::info : spdlog::level::warn,
                "{}: the text is {}{}{}; text_column_names can choose otherwise", file_.path().string(),
                quote(texts[0]), texts.size() > 1 ? " paired with " + quote(texts[1]) : "",
                candidates.empty() ? "" : ", without " + listed(candidates));
  }

  const TextFile& file_;
  int64_t line_;
  const Names& names_;
  std::string delimiter_;
  std::optional<size_t> label_;
  std::vector<size_t> first_;
  std::vector<size_t> second_;
  std::vector<size_t> endings_;
};

bool isTsv(const TextFile& file) { return lowercase(file.path().extension().string()) == ".tsv"; }

DelimitedReader readerFor(const TextFile& file, char delimiter) {
  return {file, delimiter, delimiter == '\t' && isTsv(file) ? Quoting::WithinAField : Quoting::Csv};
}

// A header is known by the label's column or, where that may be absent, by a text's.
bool isHeader(const Record& record, const Columns& columns) {
  const auto has = [&](const std::string& name) { return hasColumn(record.fields, name); };
  if (filledWidth(record) > 1 && has(columns.label)) return true;
  if (columns.readsLabel) return false;
  if (!columns.first.empty()) return has(columns.first[0]);
  return std::ranges::any_of(kUsualTexts, [&](const Names& usual) { return has(usual[0]); });
}

// The first row that is a header, under the delimiter that shows it.
std::optional<std::pair<DelimitedReader, Record>> findHeader(const TextFile& file, const Columns& columns) {
  std::optional<std::pair<DelimitedReader, Record>> best;
  // A single column fits every delimiter, so the extension's comes first.
  for (const char delimiter : std::string_view(isTsv(file) ? "\t,;|" : ",\t;|")) {
    DelimitedReader reader = readerFor(file, delimiter);
    try {
      for (int row = 0; row <= kMostTitleRows; ++row) {
        const std::optional<Record> record = reader.next();
        if (!record || (best && record->line >= best->second.line)) break;
        if (isHeader(*record, columns)) best.emplace(reader, *record);
      }
    } catch (const std::runtime_error&) {
      continue;  // Quotes make no sense under the wrong delimiter.
    }
  }
  return best;
}

bool fits(const Record& record, size_t width) { return filledWidth(record) <= width && record.fields.size() >= width; }

// The line of the last row before one that does not fit the header; the greatest number if all fit.
int64_t reach(DelimitedReader reader, size_t width) {
  int64_t line = 0;
  try {
    while (const std::optional<Record> record = reader.next()) {
      if (!fits(*record, width)) return line;
      line = record->line;
    }
  } catch (const std::runtime_error&) {
    return line;
  }
  return std::numeric_limits<int64_t>::max();
}

// Some programs write TSV with bare quotes, and others quote tabs and line breaks as in CSV. One row a line comes
// first, so that two stray quotes cannot swallow the rows between them.
DelimitedReader withFittingQuoting(const DelimitedReader& reader, size_t width) {
  if (reader.quoting() == Quoting::Csv) return reader;
  const DelimitedReader quoted = reader.withQuoting(Quoting::Csv);
  return reach(quoted, width) > reach(reader, width) ? quoted : reader;
}

std::string expectedIn(const Columns& columns) {
  if (columns.readsLabel) {
    return fmt::format("a text column and the column {}, or label_column_name to name another", quote(columns.label));
  }
  if (columns.first.empty()) return R"(the column "text", or text_column_names to name another)";
  return "the column " + quote(columns.first[0]);
}

void readDelimited(const TextFile& file, Columns& columns, const ExampleSink& sink) {
  const auto found = findHeader(file, columns);
  if (!found) {
    const std::optional<Record> top = DelimitedReader(file, '\0', Quoting::None).next();  // Whole lines.
    if (!top) return;
    file.fail(top->line,
              fmt::format("found {}; expected a header with {}", quote(top->fields[0]), expectedIn(columns)));
  }
  const Record& header = found->second;
  if (header.line > 1) spdlog::info("{}: the header is on line {}", file.path().string(), header.line);
  const Layout layout(file, header.line, header.fields, columns);
  const size_t width = filledWidth(header);
  DelimitedReader reader = withFittingQuoting(found->first, width);
  while (const std::optional<Record> record = reader.next()) {
    const Names& fields = record->fields;
    if (fields == header.fields) continue;  // Where files were joined.
    if (!fits(*record, width)) {
      file.fail(record->line,
                fmt::format("the row has {} fields and the header {}{}", fields.size(), width,
                            fields.size() > width ? "; put text that holds the delimiter in quotes" : ""));
    }
    sink(layout.example(record->line, [&](size_t index) { return fields[index]; }));
  }
}

void readJson(const TextFile& file, Columns& columns, const ExampleSink& sink) {
  JsonReader reader(file);
  while (const std::optional<JsonRecord> record = reader.next()) {
    sink(Layout(file, record->line, record->names, columns).example(record->line, [&](size_t index) {
      if (!record->values[index]) {
        file.fail(record->line,
                  quote(record->names[index]) + " is null, a list or an object; expected text or a number");
      }
      return *record->values[index];
    }));
  }
}

}  // namespace

void readUserFile(const std::filesystem::path& path, Columns& columns, const ExampleSink& sink) {
  const std::string extension = lowercase(path.extension().string());
  (extension == ".csv" || extension == ".tsv" ? readDelimited : readJson)(TextFile(path), columns, sink);
}

}  // namespace muster::data
