#include "plan/boundary.h"

#include <onnx/defs/attr_proto_util.h>

#include "model/plugin_node.h"
#include "model/weights.h"
#include "plan/extract.h"

namespace plugsmith::plan {
namespace {

using Proto = onnx::TensorProto;

model::Element element_in(const onnx::TypeProto& type) { return model::Type(&type).element(); }

/// What the compiler found, with the model's own names for extents if it has a shape.
onnx::TypeProto output_type(const Fusion& fusion, int index, model::Element element) {
  const onnx::TypeProto& declared = fusion.region.value_info(fusion.region.input_size() + index).type();
  onnx::TypeProto type =
      model::Type(&declared).rank() ? model::without_invented_symbols(declared) : fusion.compiled->outputs[index];
  type.mutable_tensor_type()->set_elem_type(element);
  return type;
}

}  // namespace

void Boundaries::connect(const Replacement& replacement) {
  const size_t site = replacement.site;
  onnx::NodeProto& node = editor_.node(site);
  const auto carrier_for = [&](model::Element element) {  // A spec's kernel has one type for bytes on every target.
    if (element == Proto::INT8 || element == Proto::UINT8) {
      return element == Proto::INT8 ? element : compiler::carrier_of(element);
    }
    return carrier_of(element);
  };
  const std::vector<model::Type> types = model::views_of(replacement.inputs);
  std::vector<onnx::ValueInfoProto> given(node.input_size());
  for (int index = 0; index < node.input_size(); ++index) {
    given[index].set_name(node.input(index));
    *given[index].mutable_type() = replacement.inputs.at(index);
  }
  std::vector<std::string> inputs;
  for (const onnx::ValueInfoProto& input : replacement.need.tuned->pick_operands(given)) {
    if (!input.name().empty()) {
      inputs.push_back(carry(site, input, carrier_for(element_in(input.type()))));
    }
  }
  for (const std::string& name : node.input()) {
    if (!name.empty() && !replacement.need.tuned->operands().empty()) {
      editor_.may_drop(name);
    }
  }
  node.mutable_input()->Assign(inputs.begin(), inputs.end());

  const std::vector<onnx::TypeProto> inferred = replacement.need.tuned->infer(types);
  for (int index = 0; index < std::ssize(inferred); ++index) {
    const bool is_named = model::has_output(node, index);
    onnx::TypeProto type = is_named ? replacement.outputs.at(index) : model::without_invented_symbols(inferred[index]);
    const model::Element element = element_in(type);
    std::string& name = index < node.output_size() ? *node.mutable_output(index) : *node.add_output();
    name = is_named ? name : editor_.tensor_names.fresh(fmt::format("{}_output_{}", node.name(), index));
    editor_.declare(site, name, type);
    if (const model::Element carrier = carrier_for(element); carrier != element) {
      const std::string carried = editor_.tensor_names.fresh(name + "_as_" + model::name_of(carrier));
      restore(site, carried, std::exchange(name, carried), element);
      type.mutable_tensor_type()->set_elem_type(carrier);
      editor_.declare(site, carried, type);
    }
  }
}

/// TensorRT 8.6's builder fails an assertion on a lone Cast from a plugin to a boolean or uint8 output.
void Boundaries::restore(size_t site, const std::string& carried, const std::string& name, model::Element element) {
  std::string source = carried;
  if (is_legacy_ && element == Proto::UINT8) {
    source = editor_.add_cast(site, source, Proto::INT32);
  }
  if (is_legacy_ && (element == Proto::UINT8 || element == Proto::BOOL)) {
    source = editor_.add_cast(site, source, Proto::FLOAT);
  }
  editor_.add(site, model::make_cast(source, name, element));
}

/// A V2 plugin has no shape inputs, but it sees the extents of an empty tensor.
std::string Boundaries::as_extents(size_t site, const std::string& sizes) {
  const std::string zero = editor_.add_constant(site, model::Array::zeros(Proto::INT64, {1}));
  const std::string shape = editor_.add(site, "Concat", {zero, sizes}, {onnx::MakeAttribute("axis", int64_t{0})});
  return editor_.add(site, "ConstantOfShape", {shape},
                     {onnx::MakeAttribute("value", model::tensor_of(model::Array::zeros(Proto::INT32, {1})))});
}

void Boundaries::name_outputs(const Fusion& fusion) {
  for (int index = 0; index < fusion.region.output_size(); ++index) {
    const std::string& name = fusion.region.output(index);
    const model::Element element = element_in(fusion.compiled->outputs[index]);
    const model::Element carrier = carrier_of(element);
    carriers_[{&editor_.graph(fusion.sites[0]), name, carrier}] =
        carrier == element ? name : editor_.tensor_names.fresh(name + "_as_" + model::name_of(carrier));
  }
}

std::string Boundaries::carry(size_t site, const onnx::ValueInfoProto& input, model::Element carrier) {
  const auto [entry, is_new] = carriers_.try_emplace({&editor_.graph(site), input.name(), carrier}, input.name());
  if (!is_new || carrier == element_in(input.type())) {
    return entry->second;
  }
  const bool is_packed = input.doc_string() == compiler::kPacked;
  entry->second = editor_.tensor_names.fresh(input.name() + (is_packed ? "_packed" : "_as_" + model::name_of(carrier)));
  if (const std::optional<Proto> values = editor_.constant(site, input.name())) {
    editor_.add_initializer(
        site, entry->second,
        is_packed ? model::packed(*values, model_.path) : model::converted(*values, carrier, model_.path));
  } else {
    editor_.add(site, model::make_cast(input.name(), entry->second, carrier));
  }
  return entry->second;
}

onnx::NodeProto& Boundaries::splice(const Fusion& fusion) {
  const size_t site = fusion.sites[0];
  const compiler::Compiled& compiled = *fusion.compiled;
  onnx::NodeProto node;
  std::map<std::string, std::string> names;
  for (int index = 0; index < fusion.region.input_size(); ++index) {
    const onnx::ValueInfoProto& input = fusion.region.value_info(index);
    node.add_input(input.name() == kPlaceholder ? editor_.add_constant(site, model::Array::zeros(Proto::FLOAT, {1}))
                                                : carry(site, input, carrier_of(element_in(input.type()))));
    names[compiled.sizes.input(index)] = fusion.region.input(index);
  }
  editor_.add_renamed(site, compiled.sizes.node(), names);
  std::vector<int64_t> shape_inputs;
  for (const std::string& sizes : compiled.sizes.output()) {
    shape_inputs.push_back(node.input_size());
    node.add_input(is_legacy_ ? as_extents(site, names[sizes]) : names[sizes]);
  }
  if (!shape_inputs.empty() && !is_legacy_) {
    *node.add_attribute() = onnx::MakeAttribute(model::kShapeInputsAttribute, shape_inputs);
  }

  for (int index = 0; index < fusion.region.output_size(); ++index) {
    const std::string& name = fusion.region.output(index);
    const model::Element element = element_in(compiled.outputs[index]);
    const std::string& carried = *node.add_output() = carriers_.at({&editor_.graph(site), name, carrier_of(element)});
    editor_.declare(site, carried, output_type(fusion, index, carrier_of(element)));
    if (carried != name) {
      restore(site, carried, name, element);
    }
  }
  for (int extra = 0; extra < compiled.extra_outputs; ++extra) {
    const bool is_count = extra < compiled.size_tensors;
    node.add_output(editor_.tensor_names.fresh((is_count ? "_count_of_" : "_extents_of_") + node.output(0)));
    onnx::TypeProto type = model::tensor_type(Proto::INT32, {});
    if (!is_count) {
      type.mutable_tensor_type()->clear_shape();
    }
    editor_.declare(site, *node.output().rbegin(), type);
  }
  std::ranges::for_each(fusion.sites, [&](size_t member) { editor_.remove(member); });
  return editor_.add(site, std::move(node));
}

onnx::FunctionProto portable_body(const Fusion& fusion, const onnx::NodeProto& call) {
  const compiler::Region& region = fusion.region;
  onnx::FunctionProto body;
  *body.mutable_opset_import() = region.opset_import();
  for (int index = 0; index < call.input_size(); ++index) {
    body.add_input(fmt::format("plugsmith_input_{}", index));
    if (index < region.input_size()) {
      *body.add_node() =
          model::make_cast(body.input(index), region.input(index), element_in(region.value_info(index).type()));
    }
  }
  body.mutable_node()->MergeFrom(region.node());
  for (int index = 0; index < call.output_size(); ++index) {
    body.add_output(fmt::format("plugsmith_output_{}", index));
    if (index < region.output_size()) {
      const model::Element carrier =
          compiler::carrier_of(element_in(fusion.compiled->outputs[index]), region.doc_string() == compiler::kNarrow);
      *body.add_node() = model::make_cast(region.output(index), body.output(index), carrier);
    } else {
      const bool is_count = index < region.output_size() + fusion.compiled->size_tensors;
      *body.add_node() = model::make_constant(body.output(index),
                                              model::Array::zeros(Proto::INT32, model::Extents(is_count ? 0 : 1, 1)));
    }
  }
  return body;
}

}  // namespace plugsmith::plan
