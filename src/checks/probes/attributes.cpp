// What TensorRT's parser would make of a node's attributes, beside what the creator declares.
#include "base/text.h"
#include "checks/probes/probes.h"

namespace plugsmith::checks {

void probe_attributes(const runtime::Creator& creator, const onnx::NodeProto& node, Log& log) {
  std::vector<std::string> declared;
  std::ranges::transform(creator.fields, std::back_inserter(declared), &abi::Field::name);
  const onnx::NodeProto own = without_plugin_attributes(node);
  tensorrt::FieldList list = op::fields_of(own);
  const abi::Fields& passed = *list.view();
  for (int index = 0; index < passed.count; ++index) {
    const onnx::AttributeProto& attribute = own.attribute(index);
    const std::string name = quote(attribute.name());
    const auto field = std::ranges::find(declared, attribute.name());
    const auto is_wide = [](int64_t value) { return !std::in_range<int32_t>(value); };
    if (field == declared.end()) {
      const std::string near = nearest_word(attribute.name(), declared);
      log.found(
          {"attribute",
           fmt::format("the creator does not declare the attribute {}, so the parser drops it; getFieldNames has {}",
                       name, declared.empty() ? "nothing" : quote_all(declared)),
           near.empty() ? "add it to getFieldNames" : "spell it " + quote(near)});
      continue;
    }
    const abi::FieldType wanted = creator.fields[field - declared.begin()].type;
    const abi::FieldType given = passed.fields[index].type;
    // Ours read by the type that arrives.
    if (!creator.is_ours && wanted != given && wanted != abi::FieldType::kUnknown && wanted != abi::FieldType::kDims) {
      log.found(
          {"attribute",
           fmt::format(
               "the creator declares the attribute {} as {}, but the parser passes it as {}, whatever is declared",
               name, runtime::name_of(wanted), runtime::name_of(given)),
           "export it in the declared type, or read it by the field's own; every integer arrives as int32"});
    } else if (is_wide(attribute.i()) || std::ranges::any_of(attribute.ints(), is_wide)) {
      log.found(
          {"attribute", fmt::format("the parser cuts the attribute {} to 32 bits", name), "export it as decimal text"});
    }
  }
  log.looked_for({"attribute"});
}

}  // namespace plugsmith::checks
