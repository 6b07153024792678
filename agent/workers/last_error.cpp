#include "agent/workers/last_error.h"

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

bool isIndented(std::string_view line) { return line.front() == ' ' || line.front() == '\t'; }

bool isProgressBar(std::string_view line) { return line.find("%|") != std::string_view::npos; }

bool isNoise(std::string_view line) {
  return isIndented(line) || line.starts_with("[rank") || line.starts_with("[W") ||
         lowercase(line).find("warning") != std::string::npos || isProgressBar(line);
}

}  // namespace

void LastError::read(std::string_view line) {
  line = withoutRank(line);
  if (trim(line).empty()) return;
  // A progress bar may have left its line unfinished before it.
  if (line.ends_with("Traceback (most recent call last):")) {
    state_ = State::Traceback;
  } else if (state_ == State::LaunchersSummary || (state_ == State::Traceback && isIndented(line))) {
    return;
  } else if (state_ == State::Traceback && isExplanation() && trim(line).ends_with(".ChildFailedError:")) {
    // The exception before it was that of torchrun's worker.
    state_ = State::LaunchersSummary;
    lastLine_.clear();
  } else if (state_ == State::Traceback || line.starts_with(kErrorMark)) {
    error_ = abbreviate(trim(line.substr(state_ == State::Traceback ? 0 : kErrorMark.size())), kMaxErrorBytes);
    state_ = State::Message;
    lastLine_.clear();
    linesSinceError_ = 0;
  } else if (state_ == State::Message && !isProgressBar(line) && (error_.ends_with(':') || isIndented(line))) {
    error_ = abbreviate(error_ + " " + std::string(trim(line)), kMaxErrorBytes);
  } else {
    readLogLine(line);
  }
}

void LastError::readLogLine(std::string_view line) {
  state_ = State::Log;
  if (isExplanation() && ++linesSinceError_ > kLinesAfterError) error_.clear();
  if (!isExplanation() || !isNoise(line)) lastLine_ = abbreviate(trim(line), kMaxErrorBytes);
}

std::string LastError::text() const {
  return error_.empty() || lastLine_.empty() ? error_ + lastLine_ : error_ + "; then: " + lastLine_;
}

}  // namespace muster::agent
