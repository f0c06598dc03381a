// A node, as read by an operator whose kernels a person wrote: one of ops/, or a user's by its spec.
#pragma once

#include <onnx/onnx_pb.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/graph.h"
#include "operator/implementation.h"
#include "operator/testing.h"
#include "plugsmith/tensorrt/combinations.h"

namespace plugsmith::op {

using model::Array;
using model::Element;
using model::Extents;
using model::Type;

/// One node, read by the tuned operator that answers to its spelling.
class Tuned : public Implementation, public Testable {
 public:
  // These come from the operator struct: see TunedAs.
  virtual std::vector<Signature> signatures() const = 0;
  virtual std::vector<Signature> optional_signatures() const { return {}; }
  virtual Status shapes(Shapes& shapes) const = 0;

  /// The type of its first output, or all if that is not known.
  std::vector<std::string> variants(const Boundary& boundary) const override;

  /// Whether the kernels take so many channels, at a position that an optional signature has in that format.
  virtual bool takes_channels(size_t /*position*/, int64_t channels, Format format) const {
    return tensorrt::padded_channels(channels, format) == channels;
  }

  /// Whether 16 bits do for an input that may be float32 beside 16-bit data. Other such inputs count as coordinates.
  virtual bool is_data(int /*input*/) const { return false; }

  /// Whether a generated kernel would be as fast, so that the compiler may fuse the node with its neighbours.
  virtual bool is_matched_by_compiler(const model::Site& /*site*/, bool /*is_channel_last*/) const { return false; }

  /// Whether the user has asked for it, so that it takes its nodes even from TensorRT, and nothing else may.
  virtual bool is_requested() const { return false; }

  /// Whether --portable can give its plugin a local function.
  virtual bool is_portable() const { return true; }

  /// Takes what the node alone does not say: its opset, and the values of constant inputs. It comes before `adapt`, and
  /// for a check, it is given the plugin's node.
  virtual void bind(const model::Site& /*site*/) {}

  /// The positions of the node's inputs that the plugin takes, in the plugin's order. Empty if it takes all as they
  /// are. The functions below are given the node's inputs either way.
  virtual std::vector<int> operands() const { return {}; }

  template <class Input>
  std::vector<Input> pick_operands(const std::vector<Input>& inputs) const {
    std::vector<Input> picked;
    for (const int position : operands()) {
      picked.push_back(inputs.at(position));
    }
    return picked.empty() ? inputs : picked;
  }

  /// Sets the attributes that depend on the inputs. Gives the reason if the operator cannot take inputs of these ranks.
  virtual std::optional<std::string> adapt(const std::vector<Type>& inputs) = 0;

  /// What the user should know about how the node was read, if anything.
  virtual std::string caveat() const { return ""; }

  /// What the node computes, in standard operators of `opset`; nothing if that opset cannot say it.
  virtual std::optional<onnx::FunctionProto> definition(int opset, const std::vector<Type>& inputs) const = 0;

  /// Why no signature fits, if none does. An unknown type fits any.
  virtual std::optional<std::string> reject_types(const std::vector<Type>& inputs) const;

  /// As much as follows from `inputs`. Shapes that the operator refuses are an Error.
  virtual std::vector<onnx::TypeProto> infer(const std::vector<Type>& inputs) const;

  /// Whether an output has an extent that only `enqueue` finds.
  virtual bool is_data_dependent(const std::vector<Type>& inputs) const;
};

template <class Op>
class TunedAs : public Tuned {
 public:
  std::vector<Attribute> attributes() override { return op.attributes(); }
  std::vector<Signature> signatures() const override { return op.signatures(); }
  std::vector<Signature> optional_signatures() const override { return op.optional_signatures(); }
  Status shapes(Shapes& shapes) const override { return op.shapes(shapes); }

  Op op;
};

/// The doc_string of the output that a model gains if a plugin's capacity may be too small.
constexpr std::string_view kOverflowOutput = "How many sparse layers dropped sites for lack of capacity";

/// Whether plugsmith wrote the node, for the plugin of that name.
bool is_plugin_node(const onnx::NodeProto& node, const std::string& name);

}  // namespace plugsmith::op
