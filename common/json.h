// The JSON type used throughout, and access to documents whose parts may be absent.
#pragma once

#include <nlohmann/json.hpp>

#include <initializer_list>
#include <string>
#include <string_view>

// Compiled once, in json.cpp, which saves seconds in every other file.
extern template class nlohmann::basic_json<>;

namespace muster {

using Json = nlohmann::json;

// The value under a chain of keys, or null where any of them is absent.
const Json& lookup(const Json& document, std::initializer_list<std::string_view> keys);

// The same, as text: empty unless the value is a string.
std::string lookupText(const Json& document, std::initializer_list<std::string_view> keys);

// Serialises, replacing bytes that are not UTF-8: logs and file names may hold any.
std::string toText(const Json& value, int indent = -1);

}  // namespace muster
