// What the operator struct of a spec builds on. It needs no CUDA.
#pragma once

#include <algorithm>
#include <bitset>
#include <limits>

#include "plugsmith/operator.h"

namespace plugsmith {

/// Stands for any extent in an expected shape, and in an output's for one that the user's `shapes` must set.
constexpr int64_t kAnyExtent = -1;

/// Inputs are numbered as in the spec. TensorRT refuses an input without a name, so absent ones are left out.
struct UserOperator : Operator {
  static constexpr const char* kAbsentField = "absent_inputs";

  int32_t absent_inputs = 0;  ///< A bit for each

  bool has(int input) const { return input >= 31 || (absent_inputs >> input & 1) == 0; }

  /// An absent input is empty.
  template <class Item>
  Item input(const std::vector<Item>& present, int input) const {
    const uint32_t before = input >= 31 ? absent_inputs : absent_inputs & ((1U << input) - 1);
    return has(input) ? present.at(input - std::bitset<32>(before).count()) : Item();
  }

  std::vector<Signature> without_absent(std::vector<Signature> signatures) const {
    for (Signature& signature : signatures) {
      for (auto input = static_cast<int>(signature.inputs.size()) - 1; input >= 0; --input) {
        if (!has(input)) {
          signature.inputs.erase(signature.inputs.begin() + input);
        }
        if (!has(input) && !signature.formats.empty()) {
          signature.formats.erase(signature.formats.begin() + input);
        }
      }
    }
    return signatures;
  }

  /// Whether the call has the types of a signature that lists every input.
  bool fits(const Call& call, const Signature& signature) const {
    for (int index = 0; index < static_cast<int>(signature.inputs.size()); ++index) {
      if (has(index) && input(call.inputs, index).type != signature.inputs[index]) {
        return false;
      }
    }
    return std::equal(signature.outputs.begin(), signature.outputs.end(), call.outputs.begin(),
                      [](DataType type, const Output& output) { return type == output.type; });
  }
};

/// Checks a tensor's shape. `rule` is the shape as the spec has it.
inline Status expect_shape(const char* tensor, const Shape& shape, const Shape& expected, const char* rule) {
  const auto agree = [](const Dim& a, const Dim& b) { return !differ(a, b) || b.value() == kAnyExtent; };
  if (std::equal(shape.begin(), shape.end(), expected.begin(), expected.end(), agree)) {
    return {};
  }
  const std::string numbers = expected.text();
  const bool says_more = numbers != rule && numbers.find_first_of("?-") == std::string::npos;
  return Status::error(tensor, " must have the shape ", rule, says_more ? ", here " + numbers : "", ", but has ",
                       shape.text());
}

inline Status expect_rank(const char* tensor, const Shape& shape, int rank, const char* rule) {
  return shape.rank() == rank ? Status()
                              : Status::error(tensor, " must have the shape ", rule, ", but has ", shape.text());
}

inline Status expect_extents(const char* tensor, const Shape& shape, int rank, const char* rule) {
  PLUGSMITH_TRY(expect_rank(tensor, shape, rank, rule));
  for (int axis = 0; axis < rank; ++axis) {
    if (shape[axis].known() && shape[axis].value() < 0) {
      return Status::error("axis ", axis, " of ", tensor, ", ", rule, ", comes out as ", shape[axis].value());
    }
  }
  return {};
}

inline Status expect_length(const char* attribute, size_t length, size_t least) {
  return length >= least ? Status()
                         : Status::error("attribute \"", attribute, "\" needs ", least, " values, but has ", length);
}

/// What a scaffold's functions return until they are written.
inline Status not_written(const char* function, const char* file = __builtin_FILE()) {
  const std::string_view path = file;
  return Status::error("`", function, "` is not written yet; write it in ", path.substr(path.rfind('/') + 1));
}

}  // namespace plugsmith
