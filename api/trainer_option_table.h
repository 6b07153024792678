// Every name that the built-in trainer knows. The parser, --help and the docs all follow these tables.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "api/trainer_options.h"

namespace muster::api {

struct NumberRange {
  enum class Excludes { Neither, Lowest, Highest };

  double lowest = 0;
  double highest = 0;
  Excludes excludes = Excludes::Neither;
};

struct TrainerOption {
  template <typename... Types>
  using MemberOf = std::variant<Types TrainerOptions::*...>;

  std::string_view name;
  MemberOf<bool, std::optional<bool>, int64_t, std::optional<int64_t>, double, std::string, std::vector<std::string>,
           std::vector<int64_t>, std::map<std::string, std::string>>
      member;
  std::string_view defaultValue;  // As a user would type it; empty where there is none.
  NumberRange range;              // For numbers.
  std::string_view description;

  // Such as "a whole number from 1 to 100".
  std::string accepts() const;
};

// A name whose feature is not built. It passes only with a value that asks for what the trainer does anyway.
struct FixedTrainerOption {
  std::string_view name;
  std::string_view values;  // Separated by commas; there may be none.
};

std::span<const TrainerOption> trainerOptionTable();
std::span<const FixedTrainerOption> fixedTrainerOptionTable();

}  // namespace muster::api
