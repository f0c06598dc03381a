// The registry of tuned operators. Each folder of ops/ signs in through its `match` and the list in ops/registry.cpp.
#pragma once

#include <onnx/onnx_pb.h>

#include <functional>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "base/files.h"
#include "model/array.h"
#include "model/node.h"
#include "model/type.h"
#include "plugsmith/operator.h"

namespace plugsmith::model {

struct Site;

struct PluginType {
  std::string name;
  std::string version;
  std::string folder;     ///< In ops/
  std::string type;       ///< The operator struct, in the namespace plugsmith::FOLDER
  bool is_users = false;  ///< It comes from a spec, and its folder is not in ops/.

  bool operator==(const PluginType&) const = default;
};

/// A Python function that computes a node.
struct Script {
  fs::path file;
  std::string function;
  onnx::NodeProto call;  ///< Its inputs, with an empty name for each that is absent; its outputs; and its attributes
  std::vector<Array> inputs;
};

/// How a tuned operator is to make up inputs.
struct Recipe {
  Extents extents;           ///< One of its `sample_extents`
  bool is_declared = false;  ///< An extent that the model fixes goes before those.
  double scale = 1;          ///< Of its data, but not of coordinates or indices

  /// For the axis of an input that plays the part of `extents[role]`.
  int64_t extent(size_t role, const Type& type, int axis) const;

  /// The same, for an extent that two inputs share.
  int64_t extent(size_t role, const Type& type, int axis, const Type& other, int other_axis) const;
};

/// One node, read by the tuned operator that answers to its spelling.
class Tuned {
 public:
  virtual ~Tuned() = default;

  // These come from the operator struct: see TunedAs.
  virtual PluginType plugin() const = 0;
  virtual std::vector<Attribute> attributes() = 0;
  virtual std::vector<Signature> signatures() const = 0;
  virtual Status shapes(Shapes& shapes) const = 0;

  /// Takes what the node alone does not say: its opset, and the values of constant inputs. It comes before `adapt`, and
  /// for a check, it is given the plugin's node.
  virtual void situate(const Site& /*site*/) {}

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

  /// If its meaning is only plugsmith's guess, why that is. Then neither `definition` nor `reference` proves it right.
  virtual std::string guess() const { return ""; }

  /// What the node computes, in standard operators of `opset`; nothing if that opset cannot say it.
  virtual std::optional<onnx::FunctionProto> definition(int opset, const std::vector<Type>& inputs) const = 0;

  /// Lists of extents, in an order of its own. The first is small and odd, and the second small and even. The others
  /// have extents of 1, fill more than one block, and reach every kernel that its dispatch can choose.
  virtual std::vector<Extents> sample_extents(const std::vector<Type>& inputs) const = 0;

  /// Inputs that exercise the operator.
  virtual std::vector<Array> sample(const std::vector<Type>& inputs, const Recipe& recipe,
                                    std::mt19937& random) const = 0;

  /// Whether ONNX leaves the result undefined for these inputs, so that only `reference` can be asked.
  virtual bool undefined_for(const std::vector<Array>& inputs) const = 0;

  /// Whether it rounds values on the way to its result, so that it is judged like a chain of operators.
  virtual bool is_chain() const { return false; }

  /// The outputs, by a naive method in double precision.
  virtual std::vector<Array> reference(const std::vector<Array>& inputs) const = 0;

  /// The user's own reference, which then is the only oracle.
  virtual std::optional<Script> script(const std::vector<Array>& /*inputs*/) const { return std::nullopt; }

  /// Whether `reject_values` is worth the copy of the inputs to the host.
  virtual bool judges_values() const { return plugin().is_users; }

  /// Why these inputs are the user's mistake, if they are: an index outside its range, say.
  virtual std::optional<std::string> reject_values(const std::vector<Array>& /*inputs*/) const { return std::nullopt; }

  /// Gives one of a node's inputs or outputs, which may have to come from the device.
  using Fetch = std::function<const Array&(size_t)>;

  /// Whether its tensors have a fixed capacity. What lies beyond their counts is unspecified, and `reference` leaves it
  /// out, as `drop_spare_rows` does.
  virtual bool has_spare_rows() const { return false; }
  virtual void drop_spare_rows(const Fetch& /*input*/, std::vector<Array>& /*outputs*/) const {}

  /// What to tell the user, if its outputs say that a capacity was too small.
  virtual std::optional<std::string> overflow(const Fetch& /*output*/) const { return std::nullopt; }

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
  Status shapes(Shapes& shapes) const override { return op.shapes(shapes); }

  Op op;
};

/// Null if no tuned operator answers to the node. If one does and finds it malformed, that is an Error.
std::unique_ptr<Tuned> match_tuned(const onnx::NodeProto& node);

/// Signs the operators of the user's specs into the registry, for its own lifetime.
class UserOperators {
 public:
  using Match = std::function<std::unique_ptr<Tuned>(const onnx::NodeProto&)>;

  explicit UserOperators(Match match);
  UserOperators(const UserOperators&) = delete;
  UserOperators& operator=(const UserOperators&) = delete;
  ~UserOperators();

 private:
  Match before_;
};

std::unique_ptr<Tuned> match_user(const onnx::NodeProto& node);

/// The user's operator if there is one, and else a tuned one.
std::unique_ptr<Tuned> match_operator(const onnx::NodeProto& node);

/// Whether plugsmith wrote the node, for the plugin of that name.
bool is_plugin_node(const onnx::NodeProto& node, const std::string& name);

}  // namespace plugsmith::model
