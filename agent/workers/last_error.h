// Picks the line of a program's error output that best says why it failed.
#pragma once

#include <string>
#include <string_view>

namespace muster::agent {

class LastError {
 public:
  void read(std::string_view line);

  // A recent Python exception or line that starts with "error: ", and otherwise the last line.
  const std::string& text() const { return text_; }
  bool isExplanation() const { return linesToKeep_ > 0; }

 private:
  std::string text_;
  int linesToKeep_ = 0;
  bool inTraceback_ = false;
};

}  // namespace muster::agent
