// The structural half of validation, driven by the CRD's own schema.
#pragma once

#include <string>

#include "api/findings.h"
#include "common/json.h"

namespace muster::api {

// The OpenAPI schema of crds/trainingjob.yaml.
const Json& trainingJobSchema();

// Reports unknown fields and wrong types, and returns the value without them and without nulls, so that the other
// checks can go on. A map with `properties` is closed; one without takes any keys.
Json conform(const Json& value, const Json& schema, const std::string& path, Findings& findings);

// A value as a message quotes it.
std::string quote(const Json& value);

}  // namespace muster::api
