// A user's operator, as its YAML file describes it. docs/specs.md has the format.
#pragma once

#include <memory>
#include <variant>

#include "base/files.h"
#include "base/json.h"
#include "operator/tuned.h"
#include "spec/formula.h"

namespace plugsmith::spec {

/// What `extract` writes for anything that it cannot know. It is tpg's word.
constexpr std::string_view kUnknownMark = "need_user_to_specify";

struct Named {
  std::string name;
  std::string identifier;  ///< Its name in C++. No two of an operator's are equal.
};

using Value = std::variant<bool, int32_t, int64_t, float, std::string, std::vector<int32_t>, std::vector<int64_t>,
                           std::vector<float>>;

struct Parameter : Named {
  Value value;    ///< The default. Without one, it only shows the type.
  Value example;  ///< A value for tests that have no model
  bool required = false;
  bool has_example = false;  ///< The user gave one, or a default.
  std::string datatype;
  int bits = 64;            ///< The width of an integer
  size_t least_length = 0;  ///< The length that the formulas need
};

struct Extent {
  enum class Kind { kFormula, kAny, kCounted };

  Kind kind = Kind::kFormula;
  Formula formula = {};  ///< The bound of a counted one
  int count = 0;         ///< Which of the operator's
};

struct Range {
  std::variant<Formula, double> least;
  std::variant<Formula, double> most;
  std::string text;
};

struct Tensor : Named {
  std::vector<Extent> shape;
  std::string rule;           ///< The shape, as the user wrote it
  bool has_any_rank = false;  ///< Whether it has the shape of the `pattern` input, and is seen as a vector
  bool is_optional = false;
  std::optional<Range> range;
  model::Element element = {};  ///< The type of a workspace buffer

  bool has(Extent::Kind kind) const { return std::ranges::count(shape, kind, &Extent::kind) > 0; }
  int view_rank() const { return has_any_rank ? 1 : static_cast<int>(shape.size()); }
};

/// An extent that is named where it first stands.
struct Symbol : Named {
  int input;
  int axis;
};

/// An extent that the kernel finds.
struct Count : Named {
  Formula most;
  int output;  ///< Its size tensor, which comes after the operator's own outputs unless it is one of them
};

struct Port {
  model::Element element;
  Format format;

  /// The type at a plugin's boundary, which is wider for bool and uint8.
  DataType carrier() const;
};

/// The inputs, and then the outputs.
using Combination = std::vector<Port>;

/// What a spec gives for one parameter of a Triton kernel.
struct TritonArgument {
  enum class Kind { kPointer, kReal, kInteger, kLiteral, kAtLeast, kEquals };

  std::string name;
  std::string place;  ///< Empty if the spec only has something of that name, which the kernel need not take
  Kind kind = Kind::kLiteral;
  std::string member = {};           ///< Of a pointer or a real: the tensor's or the attribute's name
  Formula formula = {};              ///< Of an integer, or of what a constant must reach or equal
  Json literal = {};                 ///< A number, a flag, text or null
  std::vector<int64_t> values = {};  ///< Those that such a constant is compiled for, in ascending order
};

struct TritonLaunch {
  std::string place;
  fs::path file;
  std::string function;
  std::vector<Yaml> grid;  ///< Formulas, which may name constants that only the kernel's file has
  std::vector<TritonArgument> arguments;
  std::vector<std::string> zeroed;
};

struct Spec {
  std::string name;    ///< The op_type, or "domain::op_type"
  std::string folder;  ///< The folder of its sources, and its C++ namespace
  fs::path file;
  std::string place;
  bool is_tpg = false;
  bool is_batched = false;  ///< Whether a first extent of -1 is one batch size for all, as in IPluginV2IOExt

  std::vector<Parameter> attributes;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  std::vector<Tensor> workspace;
  std::vector<Symbol> symbols;
  std::vector<Count> counts;
  std::optional<int> pattern;  ///< The first input of any rank
  std::vector<Combination> combinations;

  fs::path reference;
  std::string function;  ///< The function to call in the reference
  fs::path definition;
  std::vector<TritonLaunch> triton;

  /// Whether the user writes its kernel in CUDA.
  bool has_cuda_kernel() const { return definition.empty() && triton.empty(); }

  std::string op_type() const;
  bool answers_to(const std::string& domain, const std::string& op_type) const;

  /// The op_type, unless TensorRT has an importer of that name.
  std::string plugin_name() const;
  op::PluginType plugin_type() const { return {plugin_name(), Operator::kVersion, folder, "Op", op::Remedy::kSpec}; }

  bool has_optional_inputs() const { return std::ranges::any_of(inputs, &Tensor::is_optional); }
  bool needs_shape_function() const;

  /// The number of outputs, with the size tensors.
  int output_count() const;
  Signature signature_of(const Combination& combination) const;
};

using Specs = std::vector<std::shared_ptr<const Spec>>;

/// The item of that name, or null.
template <class Items>
auto* find_named(Items& items, const std::string& name) {
  const auto found = std::ranges::find(items, name, &Named::name);
  return found != items.end() ? &*found : nullptr;
}

/// Letters, digits and single underscores.
std::string plain_name(const std::string& name);

}  // namespace plugsmith::spec
