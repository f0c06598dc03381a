#include "plan/dataflow.h"

#include "base/text.h"
#include "model/definitions.h"

namespace plugsmith::plan {

Dataflow::Dataflow(const model::Analysis& analysis, std::vector<size_t> own_sites)
    : analysis(analysis), sites(std::move(own_sites)) {
  std::ranges::for_each(site(sites[0]).scope->graph->output(),
                        [&](const auto& output) { outputs_.insert(output.name()); });
  std::unordered_set<std::string> shapes;
  for (auto index = sites.rbegin(); index != sites.rend(); ++index) {
    const onnx::NodeProto& node = *site(*index).node;
    std::ranges::for_each(node.output(), [&](const std::string& name) { producers_[name] = *index; });
    std::ranges::for_each(model::reads_of(node), [&](const std::string& name) { readers_[name].push_back(*index); });
    if (std::ranges::any_of(node.output(), [&](const std::string& name) { return shapes.contains(name); })) {
      shape_makers_.insert(*index);
    }
    for (int input = 0; input < node.input_size(); ++input) {
      if (model::has_input(node, input) &&
          (model::is_shape_operand(node, input) || (makes_shape(*index) && !model::reads_only_shape(node)))) {
        shapes.insert(node.input(input));
      }
    }
  }
  producers_.erase("");
}

std::optional<size_t> Dataflow::producer(const std::string& name) const {
  const auto found = producers_.find(name);
  return found != producers_.end() ? std::optional(found->second) : std::nullopt;
}

const std::vector<size_t>& Dataflow::readers(const std::string& name) const {
  static const std::vector<size_t> none;
  const auto found = readers_.find(name);
  return found != readers_.end() ? found->second : none;
}

bool Dataflow::can_lend(size_t index) const {
  static const std::vector<std::string> steps = split(
      "Abs Add Cast CastLike Ceil Concat ConstantOfShape Div Equal Expand Floor Gather GatherElements Greater Identity "
      "Less Max Min Mod Mul Neg Not Pad Range ReduceProd ReduceSum Reshape Shape Size Slice Split Sqrt Squeeze Sub "
      "Transpose Unsqueeze Where",
      ' ');
  const model::Scope::Tensor& result = site(index).output(0);
  const bool is_scalar =
      result.type.rank() && std::ranges::all_of(result.type.extents(), [](int64_t length) { return length == 1; });
  return result.is_static && !result.is_constant &&
         (makes_shape(index) || is_scalar || model::reads_only_shape(*site(index).node)) &&
         model::is_standard(site(index).node->domain()) && std::ranges::count(steps, site(index).node->op_type()) > 0;
}

}  // namespace plugsmith::plan
