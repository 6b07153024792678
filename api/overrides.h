// `--set path.in.spec=value`.
#pragma once

#include <string_view>

#include "common/json.h"

namespace muster::api {

// Sets one value under the job's spec, making the maps on the way. `inputs[0].path` reaches into a list, and the index
// just past the end appends; `\.` is a dot inside a key. The value is YAML, and `null` deletes.
// Throws std::invalid_argument, which quotes the assignment.
void applyOverride(Json& job, std::string_view assignment);

}  // namespace muster::api
