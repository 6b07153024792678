#include "agent/trainer/data/text_file.h"

#include <spdlog/fmt/fmt.h>
#include <utf8proc.h>

#include <stdexcept>

#include "common/files.h"
#include "common/json.h"
#include "common/text.h"

namespace muster::data {
namespace {

constexpr utf8proc_int32_t kByteOrderMark = 0xFEFF;

}  // namespace

TextFile::TextFile(std::filesystem::path path, int mostMebibytes) : path_(std::move(path)) {
  const size_t limit = static_cast<size_t>(mostMebibytes) << 20U;
  if (std::filesystem::is_regular_file(path_) && std::filesystem::file_size(path_) > limit) {
    throw std::runtime_error(fmt::format("{} is over the limit of {} MiB", path_.string(), mostMebibytes));
  }
  text_ = readFile(path_, limit);
  normalize(1);
}

TextFile::TextFile(std::filesystem::path path, std::string lines, int64_t firstLine)
    : path_(std::move(path)), text_(std::move(lines)) {
  normalize(firstLine);
}

void TextFile::normalize(int64_t line) {
  size_t written = 0;
  for (size_t read = 0; read < text_.size();) {
    utf8proc_int32_t character = 0;
    auto length = utf8proc_iterate(reinterpret_cast<const uint8_t*>(&text_[read]), text_.size() - read, &character);
    if (length < 0) fail(line, "this is not UTF-8 text; save the file as UTF-8, which Excel calls \"CSV UTF-8\"");
    if (character == 0) fail(line, "found a NUL byte; remove it, or if the file is UTF-16, save it as UTF-8");
    if (character == '\r' || character == '\n') {
      read += character == '\r' && text_[read + 1] == '\n' ? 2 : 1;
      text_[written++] = '\n';
      ++line;
    } else if (character == kByteOrderMark && (written == 0 || text_[written - 1] == '\n')) {
      read += length;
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
