#include "agent/launch/python_text.h"

#include <fmt/format.h>

#include "common/text.h"

namespace muster::agent {
namespace {

std::string stringLiteral(std::string_view text) {
  const char quote = text.find('\'') != std::string_view::npos && text.find('"') == std::string_view::npos ? '"' : '\'';
  std::string result(1, quote);
  for (const char c : text) {
    if (const size_t named = std::string_view("\n\r\t").find(c); named != std::string_view::npos) {
      result += {'\\', "nrt"[named]};
    } else if (std::iscntrl(static_cast<unsigned char>(c)) != 0) {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
    } else {
      if (c == quote || c == '\\') result += '\\';
      result += c;
    }
  }
  return result + quote;
}

std::string representation(const Json& value) {
  return value.is_string() ? stringLiteral(value.get_ref<const std::string&>()) : pythonText(value);
}

}  // namespace

std::string pythonText(const Json& value) {
  if (value.is_null()) return "None";
  if (value.is_boolean()) return value.get<bool>() ? "True" : "False";
  if (value.is_string()) return value.get<std::string>();
  if (value.is_number_integer()) return value.dump();
  if (value.is_number()) {
    const std::string text = fmt::to_string(value.get<double>());
    return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
  }
  std::vector<std::string> items;
  for (const auto& [key, item] : value.items()) {
    items.push_back((value.is_object() ? stringLiteral(key) + ": " : "") + representation(item));
  }
  return value.is_object() ? "{" + join(items, ", ") + "}" : "[" + join(items, ", ") + "]";
}

}  // namespace muster::agent
