#include "plan/quantized_ports.h"

namespace plugsmith::plan {
namespace {

/// Whether an activation is int8 with one scale, and goes from a QuantizeLinear to DequantizeLinear nodes alone.
bool is_quantized(const model::Scope& scope, const std::string& name) {
  const std::optional<size_t> producer = scope.producer(name);
  if (!producer || scope.outer != nullptr || scope.is_output(name) || scope.find(name).is_static ||
      scope.find(name).type.element() != onnx::TensorProto::INT8) {
    return false;
  }
  const model::Site& site = scope.site(*producer);
  return model::is_standard(*site.node, "QuantizeLinear") && model::volume(site.input(1).type.extents()) == 1 &&
         std::ranges::all_of(scope.readers(name), [&](size_t reader) {
           return model::is_standard(*scope.site(reader).node, "DequantizeLinear");
         });
}

}  // namespace

std::vector<size_t> quantization_around(const model::Scope& scope, const std::vector<size_t>& group,
                                        const Options& options) {
  const auto is_member = [&](size_t site) { return std::ranges::count(group, site) > 0; };
  const auto may_take = [&](size_t site, const char* op_type) {
    return model::is_standard(*scope.site(site).node, op_type) && options.optimizes(*scope.site(site).node);
  };
  std::vector<size_t> before;
  std::vector<size_t> after;
  for (const size_t member : group) {
    for (const std::string& name : scope.site(member).node->input()) {
      const std::optional<size_t> producer = scope.producer(name);
      if (producer && may_take(*producer, "DequantizeLinear") &&
          is_quantized(scope, scope.site(*producer).node->input(0)) && !scope.is_output(name) &&
          std::ranges::all_of(scope.readers(name), is_member)) {
        before.push_back(*producer);
      }
    }
    for (const std::string& name : scope.site(member).node->output()) {
      const std::vector<size_t>& readers = scope.readers(name);
      if (readers.size() == 1 && may_take(readers[0], "QuantizeLinear") &&
          is_quantized(scope, scope.site(readers[0]).node->output(0))) {
        after.push_back(readers[0]);
      }
    }
  }
  before.insert(before.end(), after.begin(), before.empty() ? after.begin() : after.end());
  return before;
}

void mark_quantized_ports(compiler::Region& region, const model::Scope& scope) {
  for (op::Port& port : region.inputs) {
    if (is_quantized(scope, port.tensor)) {
      op::keep_quantized(port);
    }
  }
  for (op::Port& port : region.outputs) {
    if (is_quantized(scope, port.tensor) && std::ranges::any_of(region.inputs, &op::Port::is_quantized)) {
      op::keep_quantized(port);
    }
  }
}

}  // namespace plugsmith::plan
