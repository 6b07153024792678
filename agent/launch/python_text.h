// Values as Python prints them, which is how SageMaker hands hyperparameters to a script.
#pragma once

#include <string>

#include "common/json.h"

namespace muster::agent {

// Python's str() of what json.loads makes of the value.
std::string pythonText(const Json& value);

}  // namespace muster::agent
