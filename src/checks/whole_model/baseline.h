// What a whole model should give, by the model that it was made from.
#pragma once

#include "checks/cases/cases.h"
#include "checks/whole_model/execution.h"
#include "checks/whole_model/perturbation.h"
#include "model/cuts.h"

namespace plugsmith::checks {

/// A model that means what the subject's should.
struct Baseline {
  model::Model model;
  std::string name = "the original model";
  bool is_the_users = false;  ///< It came from --reference.

  /// It is the subject's own model, in which the nodes that each plugin replaced stand for it.
  bool uses_stored_nodes = false;
  std::string gap = {};  ///< What it cannot vouch for, if anything
};

/// A model with plugins, and what is known of it as a whole.
struct WholeModel {
  Subject subject;
  std::optional<Baseline> baseline;
  std::optional<target::Target> target;
  Precision precision = Precision::kFloat32;  ///< What the baseline's float32 tensors were converted to
  bool is_requantized = false;                ///< Its outputs are meant to differ, so the check says by how much.
  runtime::InputShapes known_shapes = {};     ///< At which it has run before
};

/// Whether the node is for a stock plugin, or is one of the operators that TensorRT adds to ONNX's.
bool is_tensorrts_own(const onnx::NodeProto& node);

/// Whether no reference and no library at hand can compute the node, though TensorRT can.
bool is_opaque(const onnx::NodeProto& node, const runtime::Plugins& plugins, const op::Operators& operators);

class BaselineRunner {
 public:
  /// Computes those of `names` that the baseline has.
  BaselineRunner(const Baseline& baseline, const Subject& subject, const runtime::Plugins& plugins,
                 const model::TensorNames& names);

  const Baseline& baseline() const { return baseline_; }

  /// The baseline's model, in the form in which references can compute it.
  const model::Model& lowered() const { return model_; }
  const model::TensorNames& names() const { return names_; }

  /// `inputs` may also give tensors that nodes would compute.
  Arrays evaluate(const Arrays& inputs, runtime::Engine engine = runtime::Engine::kFirstThatWorks) const;

  /// The same with rounding errors: see perturb.
  Arrays evaluate_perturbed(Arrays inputs, Precision precision, int seed) const;

  /// The same for made-up inputs. It is also an Error if ONNX defines no result for them.
  Arrays evaluate_strictly(const Arrays& inputs);

 private:
  model::Model cut_out(const model::TensorNames& outputs, const Arrays& inputs) const;
  std::unique_ptr<Execution> execution(model::Model model, runtime::Engine engine) const;

  const Baseline& baseline_;
  const Subject& subject_;
  const runtime::Plugins& plugins_;
  model::Model model_;
  model::TensorNames names_;
  std::set<std::string> deployed_;              ///< The identities of the subject's nodes
  std::vector<onnx::NodeProto> partial_nodes_;  ///< Those that are not defined for all values
  std::unique_ptr<Execution> strict_;
};

}  // namespace plugsmith::checks
