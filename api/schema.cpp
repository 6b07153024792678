#include "api/schema.h"

#include <fmt/format.h>

#include <map>

#include "api/yaml.h"
#include "common/text.h"

namespace muster::api {
namespace {

constexpr const char* kCrd =
#include "trainingjob.yaml.inc"
    ;

std::string typeOf(const Json& schema) {
  return schema.contains("x-kubernetes-int-or-string") ? "quantity" : lookupText(schema, {"type"});
}

bool hasType(const Json& value, const std::string& type) {
  const bool integer = value.is_number_integer() && (!value.is_number_unsigned() || value.get<uint64_t>() <= INT64_MAX);
  if (type == "quantity") return integer || value.is_string();
  if (type == "integer") return integer;
  return type == value.type_name();
}

std::string wrongType(const Json& value, const std::string& type) {
  const std::map<std::string, std::string> wanted = {{"object", "a map"},
                                                     {"array", "a list"},
                                                     {"string", "text"},
                                                     {"integer", "a whole number"},
                                                     {"number", "a number"},
                                                     {"boolean", "true or false"},
                                                     {"quantity", "a size such as 1Gi"}};
  std::string message = fmt::format("found {}, but it must be {}", quote(value), wanted.at(type));
  if (type == "string" && (value.is_number() || value.is_boolean())) message += "; put it in quotes";
  return message;
}

Json withoutNulls(const Json& value) {
  if (!value.is_structured()) return value;
  Json kept(value.type());
  for (const auto& [key, item] : value.items()) {
    if (value.is_array()) {
      kept.push_back(withoutNulls(item));
    } else if (!item.is_null()) {
      kept[key] = withoutNulls(item);
    }
  }
  return kept;
}

std::string unknownField(const std::string& key, const Json& properties) {
  std::vector<std::string> names;
  for (const auto& [name, schema] : properties.items()) names.push_back(name);
  const std::string suggestion = didYouMean(key, names);
  return "unknown field" + (suggestion.empty() ? "; the fields here are " + join(names, ", ") : suggestion);
}

Json conformMap(const Json& map, const Json& schema, const std::string& path, Findings& findings) {
  const Json& properties = lookup(schema, {"properties"});
  const Json& anyKey = lookup(schema, {"additionalProperties"});
  if (properties.is_null() && anyKey.is_null()) return withoutNulls(map);
  Json kept = Json::object();
  for (const auto& [key, item] : map.items()) {
    if (item.is_null()) continue;
    const std::string itemPath = (path.empty() ? "" : path + ".") + abbreviate(key, 80);
    const Json& itemSchema = anyKey.is_null() ? lookup(properties, {key}) : anyKey;
    if (itemSchema.is_null()) {
      findings.fault(itemPath, unknownField(key, properties));
    } else if (Json conformed = conform(item, itemSchema, itemPath, findings); !conformed.is_null()) {
      kept[key] = std::move(conformed);
    }
  }
  return kept;
}

}  // namespace

const Json& trainingJobSchema() {
  static const Json schema = parseYamlValue(kCrd)["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
  return schema;
}

Json conform(const Json& value, const Json& schema, const std::string& path, Findings& findings) {
  if (const std::string type = typeOf(schema); !hasType(value, type)) {
    findings.fault(path, wrongType(value, type));
    return nullptr;
  }
  if (value.is_object()) return conformMap(value, schema, path, findings);
  if (!value.is_array()) return value;
  // A wrong item stays as a null, so that the others keep their indices.
  Json items = Json::array();
  for (const Json& item : value) {
    items.push_back(conform(item, schema.at("items"), fmt::format("{}[{}]", path, items.size()), findings));
  }
  return items;
}

std::string quote(const Json& value) { return abbreviate(toText(value), 80); }

}  // namespace muster::api
