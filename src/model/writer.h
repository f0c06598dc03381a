// Writes ONNX's own nodes as expressions, in the spelling of any opset from 11 on.
#pragma once

#include <map>
#include <set>

#include "model/make.h"

namespace plugsmith::model {

class Writer;

/// A tensor that a Writer's nodes can read. One without a name is an input that is left out.
struct Value {
  Writer* writer = nullptr;
  std::string name = {};
  Element element = onnx::TensorProto::UNDEFINED;

  explicit operator bool() const { return !name.empty(); }

  /// A scalar of the same type.
  Value like(double number) const;
};

using Values = std::vector<Value>;

class Writer {
 public:
  static constexpr int kOldestOpset = 11;

  /// New tensors take their names from `names`, which must outlive it, and begin with `stem`.
  Writer(Names& names, std::string stem, int opset) : names_(names), stem_(std::move(stem)), opset_(opset) {}
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;

  int opset() const { return opset_; }

  /// A tensor that exists already.
  Value tensor(const std::string& name, Element element) { return {this, name, element}; }

  /// The outputs have the first input's type, unless `element` says another. An equal node is written only once.
  Values ops(const std::string& op_type, size_t outputs, const Values& inputs, const Attributes& attributes = {},
             Element element = onnx::TensorProto::UNDEFINED);
  Value op(const std::string& op_type, const Values& inputs, const Attributes& attributes = {},
           Element element = onnx::TensorProto::UNDEFINED) {
    return ops(op_type, 1, inputs, attributes, element)[0];
  }

  /// Adds a node as it is.
  void add(onnx::NodeProto node) { *nodes_.Add() = std::move(node); }

  /// Gives fresh names to the graph's tensors, except for the first inputs, which become `inputs`.
  void rename_apart(onnx::GraphProto& graph, const Values& inputs = {});

  /// Adds a copy of the graph's nodes and weights under fresh names, and gives its outputs.
  Values inline_graph(onnx::GraphProto graph, const Values& inputs);

  Value constant(onnx::TensorProto values);
  Value constant(const Array& values);
  Value scalar(double number, Element element);
  Value integer(int64_t number);                        ///< A scalar
  Value integers(const std::vector<int64_t>& numbers);  ///< A vector

  /// Has the tensor `output` hold the value.
  void give(const Value& value, const std::string& output);

  std::string fresh_name(const std::string& suffix) { return names_.fresh(stem_ + "_" + suffix); }
  bool has_named(const std::string& tensor) const { return own_.contains(tensor); }

  /// All that was written. The writer then starts afresh.
  Nodes take_nodes();

 private:
  Names& names_;
  std::string stem_;
  int opset_;
  Nodes nodes_;
  std::map<std::string, std::vector<std::string>> written_;  ///< The outputs of nodes, by all else that those have
  std::set<std::string> own_;
  std::map<std::string, std::string> given_;  ///< The names that outputs have in the end
};

// Elementwise operators broadcast. A number is taken in the other operand's type.
Value operator+(const Value& a, const Value& b);
Value operator-(const Value& a, const Value& b);
Value operator*(const Value& a, const Value& b);
Value operator/(const Value& a, const Value& b);
inline Value operator+(const Value& a, double b) { return b == 0 ? a : a + a.like(b); }
inline Value operator-(const Value& a, double b) { return b == 0 ? a : a - a.like(b); }
inline Value operator*(const Value& a, double b) { return b == 1 ? a : a * a.like(b); }
inline Value operator/(const Value& a, double b) { return b == 1 ? a : a / a.like(b); }

/// An operator of one input.
Value unary(const std::string& op_type, const Value& x, const Attributes& attributes = {});

/// The sum of those that are not left out.
Value sum_of(const Values& terms);

Value cast(const Value& x, Element to);
Value less(const Value& a, const Value& b);
Value equal(const Value& a, const Value& b);
Value both(const Value& a, const Value& b);
Value where(const Value& condition, const Value& a, const Value& b);
Value minimum(const Value& a, const Value& b);
Value maximum(const Value& a, const Value& b);
Value clamp(const Value& x, const Value& lowest, const Value& highest);
Value matmul(const Value& a, const Value& b);

Value shape_of(const Value& x);
Value size_of(const Value& x);

/// The extent of an axis as a vector of one element, and as a scalar.
Value extent_of(const Value& x, int64_t axis);
Value length_of(const Value& x, int64_t axis);

/// From 0 up to a scalar.
Value range(const Value& end);

/// An extent of 0 copies the input's, and -1 takes the rest.
Value reshape(const Value& x, const std::vector<int64_t>& extents);

/// From opset 14 on, an extent of 0 is just that.
Value reshape(const Value& x, const Value& shape);

/// Makes one axis of `axis` and the next.
Value merge_axes(const Value& x, int64_t axis);

Value expand(const Value& x, const Value& shape);
Value unsqueeze(const Value& x, const std::vector<int64_t>& axes);
Value squeeze(const Value& x, const std::vector<int64_t>& axes);
Value transpose(const Value& x, const std::vector<int64_t>& order);
Value concat(const Values& parts, int64_t axis);
Value gather(const Value& x, const Value& indices, int64_t axis = 0);

/// The bounds are vectors of one element.
Value slice(const Value& x, int64_t axis, const Value& start, const Value& end);
Value slice(const Value& x, int64_t axis, int64_t start, int64_t end);

Value reduce(const std::string& op_type, const Value& x, const std::vector<int64_t>& axes, bool keeps_axes);

}  // namespace plugsmith::model
