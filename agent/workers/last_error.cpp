#include "agent/workers/last_error.h"

#include <utility>

#include "common/text.h"

namespace muster::agent {
namespace {

constexpr size_t kMaxErrorBytes = 1024;
constexpr std::string_view kErrorMark = "error: ";
// Warnings and progress bars follow an exception as the program ends. After more than this, it was handled.
constexpr int kLinesAfterError = 30;

// PyTorch starts each line of a traceback with "[rank3]: ".
std::string_view withoutRank(std::string_view line) {
  const size_t end = line.starts_with("[rank") ? line.find("]: ") : std::string_view::npos;
  return end == std::string_view::npos ? line : line.substr(end + 3);
}

}  // namespace

void LastError::read(std::string_view line) {
  line = withoutRank(line);
  if (trim(line).empty()) return;
  // A progress bar may have left its line unfinished before it.
  if (line.ends_with("Traceback (most recent call last):")) {
    inTraceback_ = true;
    return;
  }
  if (inTraceback_ && line.front() == ' ') return;

  const bool marked = line.starts_with(kErrorMark);
  if (std::exchange(inTraceback_, false) || marked) {
    linesToKeep_ = kLinesAfterError;
  } else if (linesToKeep_ > 0 && --linesToKeep_ > 0) {
    return;
  }
  text_ = abbreviate(trim(line.substr(marked ? kErrorMark.size() : 0)), kMaxErrorBytes);
}

}  // namespace muster::agent
