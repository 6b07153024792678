#include "agent/workers/error_file.h"

#include "common/files.h"
#include "common/json.h"
#include "common/text.h"

namespace muster::agent {
namespace {

constexpr size_t kMaxFileBytes = size_t{4} << 20U;
constexpr size_t kMaxMessageBytes = 1024;

int64_t secondsOf(const Json& timestamp) {
  if (timestamp.is_number_integer()) return timestamp.get<int64_t>();
  return timestamp.is_string() ? parseInteger(timestamp.get<std::string>()).value_or(INT64_MAX) : INT64_MAX;
}

}  // namespace

std::filesystem::path errorFile(const std::filesystem::path& attemptFolder, int64_t localRank) {
  return attemptFolder / std::to_string(localRank) / "error.json";
}

std::optional<RecordedError> readErrorFile(const std::filesystem::path& file) {
  try {
    const auto written = std::filesystem::last_write_time(file);
    const Json record = Json::parse(readFile(file, kMaxFileBytes), nullptr, false);
    const bool flat = lookup(record, {"message"}).is_string();
    const std::string message = flat ? lookupText(record, {"message"}) : lookupText(record, {"message", "message"});
    const Json& timestamp =
        flat ? lookup(record, {"timestamp"}) : lookup(record, {"message", "extraInfo", "timestamp"});
    if (message.empty()) return std::nullopt;
    return RecordedError{.message = abbreviate(trim(message), kMaxMessageBytes),
                         .time = {secondsOf(timestamp), written}};
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

}  // namespace muster::agent
