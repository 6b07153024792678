#include "agent/supervisor/line_splitter.h"

#include <utility>

namespace muster::agent {

void LineSplitter::feed(std::string_view bytes) {
  for (const char byte : bytes) {
    const bool endedLine = std::exchange(afterReturn_, byte == '\r' && (afterReturn_ || !line_.empty()));
    if (byte == '\r') {
      flush();
    } else if (byte != '\n') {
      if (line_.size() == kMaxLineBytes) flush();
      line_ += byte;
    } else if (!endedLine) {
      onLine_(line_);
      line_.clear();
    }
  }
}

void LineSplitter::flush() {
  if (!line_.empty()) onLine_(line_);
  line_.clear();
}

}  // namespace muster::agent
