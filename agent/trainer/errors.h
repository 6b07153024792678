// Turns an exception into the one line that a user sees.
#pragma once

#include <c10/util/Exception.h>

#include <algorithm>
#include <string>

#include "common/text.h"

namespace muster::trainer {

inline std::string oneLine(std::string_view text) {
  std::string line(trim(text));
  std::ranges::replace(line, '\n', ' ');
  return line;
}

inline bool isOutOfMemory(const std::exception& error) {
  // The CPU's allocator throws no type of its own.
  return dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr ||
         dynamic_cast<const std::bad_alloc*>(&error) != nullptr ||
         std::string_view(error.what()).find("DefaultCPUAllocator") != std::string_view::npos;
}

inline std::string causeOf(const std::exception& error) {
  const auto* torchError = dynamic_cast<const c10::Error*>(&error);
  return oneLine(torchError != nullptr ? torchError->what_without_backtrace() : error.what());
}

}  // namespace muster::trainer
