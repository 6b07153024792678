#include "common/json.h"

template class nlohmann::basic_json<>;

namespace muster {

const Json& lookup(const Json& document, std::initializer_list<std::string_view> keys) {
  static const Json absent;
  const Json* value = &document;
  for (const auto key : keys) {
    const auto found = value->find(std::string(key));
    if (found == value->end()) return absent;
    value = &*found;
  }
  return *value;
}

std::string lookupText(const Json& document, std::initializer_list<std::string_view> keys) {
  const Json& value = lookup(document, keys);
  return value.is_string() ? value.get<std::string>() : std::string();
}

std::string toText(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace muster
