// The small types that the collectives share.
#pragma once

#include <functional>
#include <stdexcept>
#include <string_view>

namespace muster::dist {

// And and Or are bitwise, for integers and booleans.
enum class Op { Sum, Product, Min, Max, And, Or };

// From SUM, PRODUCT, MIN, MAX, AND or OR. Throws std::invalid_argument for anything else.
Op opNamed(std::string_view name);

// Waits for a call that was started. Call it once, and leave that call's tensor alone until then.
using Wait = std::function<void()>;

// The ranks cannot reach each other, or another one failed.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace muster::dist
