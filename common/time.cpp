#include "common/time.h"

#include <array>
#include <ctime>
#include <stdexcept>

namespace muster {
namespace {
constexpr const char* kFormat = "%Y-%m-%dT%H:%M:%SZ";
}

std::string formatTime(WallClock::time_point time) {
  const std::time_t seconds = WallClock::to_time_t(time);
  std::tm parts{};
  ::gmtime_r(&seconds, &parts);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), kFormat, &parts)};
}

WallClock::time_point parseTime(const std::string& text) {
  std::tm parts{};
  if (::strptime(text.c_str(), kFormat, &parts) == nullptr) throw std::invalid_argument("not a time: " + text);
  return WallClock::from_time_t(::timegm(&parts));
}

}  // namespace muster
