#include "spec/spec.h"

#include "operator/port.h"
#include "target/verdict.h"

namespace plugsmith::spec {

DataType Port::carrier() const { return model::boundary_type(op::written_carrier_of(element)).value(); }

std::string Spec::op_type() const {
  const size_t colons = name.rfind("::");
  return colons == std::string::npos ? name : name.substr(colons + 2);
}

bool Spec::answers_to(const std::string& domain, const std::string& op_type) const {
  return domain != model::kPluginDomain && (name == op_type || name == domain + "::" + op_type);
}

std::string Spec::plugin_name() const { return (target::is_built_in(op_type()) ? "User" : "") + op_type(); }

bool Spec::needs_shape_function() const {
  return std::ranges::any_of(outputs, [](const Tensor& output) { return output.has(Extent::Kind::kAny); });
}

int Spec::output_count() const {
  int count = static_cast<int>(outputs.size());
  for (const Count& one : counts) {
    count = std::max(count, one.output + 1);
  }
  return count;
}

Signature Spec::signature_of(const Combination& combination) const {
  Signature signature;
  for (const Port& port : combination) {
    (signature.inputs.size() < inputs.size() ? signature.inputs : signature.outputs).push_back(port.carrier());
    signature.formats.push_back(port.format);
  }
  signature.outputs.resize(output_count(), DataType::kInt32);
  return signature;
}

std::string plain_name(const std::string& name) {
  constexpr size_t kLongest = 64;
  std::string plain;
  for (const unsigned char letter : name.substr(0, kLongest)) {
    if (std::isalnum(letter) != 0) {
      plain += static_cast<char>(letter);
    } else if (!plain.empty() && plain.back() != '_') {
      plain += '_';
    }
  }
  plain.erase(plain.find_last_not_of('_') + 1);
  return plain.empty() || std::isdigit(plain[0]) != 0 ? "x" + plain : plain;
}

}  // namespace plugsmith::spec
