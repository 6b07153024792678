#include "agent/trainer/data/text_file.h"

#include <spdlog/fmt/fmt.h>
#include <utf8proc.h>

#include <stdexcept>

#include "common/files.h"
#include "common/json.h"
#include "common/text.h"

namespace muster::data {
namespace {

constexpr uintmax_t kLargestFile = uintmax_t{4} << 30U;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

}  // namespace

TextFile::TextFile(std::filesystem::path path) : path_(std::move(path)) {
  if (std::filesystem::is_regular_file(path_) && std::filesystem::file_size(path_) > kLargestFile) {
    throw std::runtime_error(path_.string() + " is over the limit of 4 GiB");
  }
  text_ = readFile(path_, kLargestFile);

  int64_t line = 1;
  size_t written = 0;
  for (size_t read = text_.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0; read < text_.size();) {
    utf8proc_int32_t character = 0;
    auto length = utf8proc_iterate(reinterpret_cast<const uint8_t*>(&text_[read]), text_.size() - read, &character);
    if (length < 0 || character == 0) fail(line, "this is not UTF-8 text; save the file as UTF-8");
    if (character == '\r' || character == '\n') {
      read += character == '\r' && text_[read + 1] == '\n' ? 2 : 1;
      text_[written++] = '\n';
      ++line;
    } else {
      while (length-- > 0) text_[written++] = text_[read++];
    }
  }
  text_.resize(written);
}

void TextFile::fail(int64_t line, const std::string& message) const { failAt(path_, line, message); }

void failAt(const std::filesystem::path& file, int64_t line, const std::string& message) {
  throw std::runtime_error(fmt::format("{}:{}: {}", file.string(), line, message));
}

std::string quote(std::string_view text) { return toText(abbreviate(text, 60)); }

}  // namespace muster::data
