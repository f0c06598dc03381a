// The integer formulas of a spec, such as (2*radius+1) * ceil_div(H, stride[0]).
#pragma once

#include <functional>
#include <optional>

#include "plugsmith/dim.h"
#include "spec/yaml.h"

namespace plugsmith::spec {

struct Formula {
  enum class Kind { kNumber, kName, kSum, kDifference, kProduct, kFloorDivide, kCeilDivide, kRemainder, kMin, kMax };

  Kind kind = Kind::kNumber;
  int64_t number = 0;
  std::string name = {};
  std::optional<int> index = {};  ///< An index into a list attribute
  std::vector<Formula> operands = {};

  bool is(int64_t value) const { return kind == Kind::kNumber && number == value; }
  void for_each_name(const std::function<void(Formula&)>& visit);

  /// An Error if a value is too large for any tensor.
  Dim evaluate(const std::function<Dim(const Formula& name)>& value_of) const;

  /// The formula as C++ over Dim.
  std::string print(const std::function<std::string(const Formula& name)>& text_of) const;
};

Formula parse_formula(const Yaml& scalar);

}  // namespace plugsmith::spec
