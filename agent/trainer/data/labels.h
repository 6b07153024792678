// From the labels written in a file to class indices or regression targets.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace muster::data {

struct WrittenLabel {
  std::string text;
  int64_t line = 0;
};

struct LabelColumn {
  std::filesystem::path file;
  std::vector<WrittenLabel> rows;
};

// Class names by index. None means regression.
using Classes = std::vector<std::string>;

// Only a finite number, with nothing but white space around it.
std::optional<double> parseNumber(std::string_view text);

// The sorted classes of a user's file. Unless `regression` decides it, labels that may be a mistake throw.
Classes inferClasses(const LabelColumn& column, std::optional<bool> regression);

// The model's names if they are these classes in any order and letter case, else `classes`.
Classes inModelOrder(const Classes& classes, const Classes& modelClasses);

// The index of the class of that name; letter case and the spelling of a number count only to break a tie.
std::optional<int64_t> findClass(const Classes& classes, const std::string& name);

// With `acceptIndices`, a label that names no class may be a class's index.
std::vector<float> encodeLabels(const LabelColumn& column, const Classes& classes, bool acceptIndices);

}  // namespace muster::data
