// A map of the imported document. Reading a field removes it, so what is left at the end was not carried over.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "api/findings.h"
#include "common/json.h"

namespace muster::cli {

// A value of the wrong type is a fault, and reads as absent.
class Fields {
 public:
  Fields(const Json& map, std::string path, api::Findings& findings);

  const std::string& path() const { return path_; }
  std::string pathOf(const std::string& key) const;
  const Json& unread() const { return unread_; }
  const Json& peek(const std::string& key) const { return lookup(unread_, {key}); }
  std::vector<std::string> keys() const;
  api::Findings& findings() const { return *findings_; }

  Json take(const std::string& key);
  std::string text(const std::string& key);
  std::optional<int64_t> count(const std::string& key);  // From 0 to 2^31 - 1.
  std::optional<bool> flag(const std::string& key);
  std::vector<std::string> words(const std::string& key);
  Fields map(const std::string& key);
  std::vector<Fields> maps(const std::string& key);

  void note(const std::string& key, std::string message) const { findings_->warn(pathOf(key), std::move(message)); }
  void fault(const std::string& key, std::string message) const { findings_->fault(pathOf(key), std::move(message)); }

  // Reports the field as not carried over, unless it asks for nothing or for `sameInMuster`. Its value may be a
  // secret, and is not shown.
  void drop(const std::string& key, std::string_view instead, const Json& sameInMuster = nullptr);
  void dropRest(std::string_view instead = "Muster knows no such field, so check its spelling");

 private:
  Json takeAs(const std::string& key, const Json& schema);

  Json unread_ = Json::object();
  std::string path_;
  api::Findings* findings_;
};

// Null, false, empty, or a map of such values.
bool asksForNothing(const Json& value);

bool isAmong(std::string_view word, std::string_view spaceSeparatedWords);

// Nothing unless the text is a number from 0 to 2^31 - 1.
std::optional<int64_t> parseCount(std::string_view text);

// The nearest name that a job or a service account can have.
std::string toObjectName(std::string_view text);

}  // namespace muster::cli
