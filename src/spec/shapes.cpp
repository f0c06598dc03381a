#include "spec/shapes.h"

#include "base/text.h"
#include "spec/values.h"

namespace plugsmith::spec {
namespace {

enum class Role { kInput, kOutput, kWorkspace };

Yaml scalar_at(const Yaml& place, std::string text) { return {Yaml::Kind::kScalar, place.place, std::move(text)}; }

/// The extents of tpg's 1x3x-1.
std::vector<Yaml> joined_extents(const Yaml& shape) {
  const std::string text = replace_all(lower_case(trimmed(shape.text)), "×", "x");
  std::vector<Yaml> extents;
  for (const std::string& part : text.empty() ? std::vector<std::string>() : split(text, 'x')) {
    if (!parse_integer(trimmed(part))) {
      throw shape.error("expected a shape such as 1x3x-1 or [N, 3, H], but found {}; names need the brackets",
                        shape.found());
    }
    extents.push_back(scalar_at(shape, trimmed(part)));
  }
  return extents;
}

std::vector<Yaml> extents_of(const Yaml& tensor) {
  const Yaml& shape = filled_in(tensor.require("shape", "[N, 3, H, W]"));
  shape.list("a shape such as [N, 3, H, W]");
  std::vector<Yaml> extents = shape.kind == Yaml::Kind::kList ? listed_formulas(shape) : joined_extents(shape);
  if (extents.size() > kMaxRank) {
    throw shape.error("TensorRT's tensors have at most {} axes, but this has {}", kMaxRank, extents.size());
  }
  return extents;
}

class ShapeReader {
 public:
  ShapeReader(const Yaml& yaml, Spec& spec) : yaml_(yaml), spec_(spec) {}

  void read() {
    for (const bool optional : {false, true}) {
      for (int input = 0; input < std::ssize(spec_.inputs); ++input) {
        if (spec_.inputs[input].is_optional == optional) {
          bind(input);
        }
      }
    }
    read_all("inputs", spec_.inputs, Role::kInput);
    read_all("outputs", spec_.outputs, Role::kOutput);
    read_all("workspace", spec_.workspace, Role::kWorkspace);
  }

 private:
  std::vector<Yaml> own_extents(const Yaml& tensor) const {
    std::vector<Yaml> extents = extents_of(tensor);
    if (spec_.is_batched && !extents.empty() && extents[0].text == "-1") {
      extents[0].text = "batch";
    }
    return extents;
  }

  void bind(int input) {
    const std::vector<Yaml> extents = own_extents(yaml_.find("inputs")->items[input]);
    for (int axis = 0; axis < std::ssize(extents); ++axis) {
      if (extents[axis].text == "...") {
        spec_.pattern = spec_.inputs[input].is_optional ? spec_.pattern : spec_.pattern.value_or(input);
      } else if (extents[axis].kind == Yaml::Kind::kScalar && extents[axis].text != "?") {
        const Formula formula = parse_formula(extents[axis]);
        if (formula.kind == Formula::Kind::kName && !formula.index &&
            find_named(spec_.symbols, formula.name) == nullptr &&
            find_named(spec_.attributes, formula.name) == nullptr) {
          spec_.symbols.push_back({{formula.name, ""}, input, axis});
        }
      }
    }
  }

  void read_all(const char* key, std::vector<Tensor>& tensors, Role role) {
    for (size_t index = 0; index < tensors.size(); ++index) {
      const Yaml& yaml = yaml_.find(key)->items[index];
      Tensor& tensor = tensors[index];
      std::vector<std::string> texts;
      const std::vector<Yaml> extents = own_extents(yaml);
      for (const Yaml& extent : extents) {
        const Yaml whole = mended(extent);
        texts.push_back(whole.find("at_most") != nullptr ? "at most " + whole.find("at_most")->text : extent.text);
        if (extent.text != "...") {
          tensor.shape.push_back(read_extent(whole, tensor, role));
        } else if (extents.size() == 1 && spec_.pattern) {
          tensor.has_any_rank = true;
        } else {
          throw extent.error("[...] stands alone, and for the shape of a required input that has it too");
        }
      }
      tensor.rule = fmt::format("[{}]", fmt::join(texts, ","));
      if (std::ranges::count(tensor.shape, Extent::Kind::kCounted, &Extent::kind) > 1) {
        throw yaml.error("an output may have one data-dependent extent, but this has more; pad the others");
      }
      if (const Yaml* range = yaml.find("range")) {
        tensor.range = read_range(*range);
      }
    }
  }

  Extent read_extent(const Yaml& yaml, const Tensor& tensor, Role role) {
    if (yaml.kind == Yaml::Kind::kMap) {
      return role == Role::kOutput ? read_count(yaml, tensor)
                                   : throw yaml.error("only an output has a data-dependent extent; give this a name");
    }
    Formula formula = yaml.text == "?" ? Formula{Formula::Kind::kNumber, -1} : parse_formula(yaml);
    if (formula.kind == Formula::Kind::kNumber && formula.number < (role == Role::kWorkspace ? 0 : -1)) {
      throw yaml.error("expected an extent, but found {}; {}", yaml.found(),
                       role == Role::kWorkspace ? "a workspace needs a formula" : "-1 stands for any");
    }
    if (const Count* count = find_named(spec_.counts, formula.name); count != nullptr && role == Role::kOutput) {
      return {Extent::Kind::kCounted, count->most, static_cast<int>(count - spec_.counts.data())};
    }
    resolve(formula, yaml, role, &tensor);
    return {formula.is(-1) ? Extent::Kind::kAny : Extent::Kind::kFormula, formula};
  }

  Extent read_count(const Yaml& yaml, const Tensor& tensor) {
    yaml.allow_keys({"at_most", "name"});
    Formula most = parse_formula(yaml.require("at_most", "N"));
    resolve(most, *yaml.find("at_most"), Role::kOutput, nullptr);
    const std::string name =
        yaml.find("name") != nullptr ? yaml.find("name")->scalar("a name") : tensor.name + "_count";
    if (find_named(spec_.symbols, name) != nullptr || find_named(spec_.attributes, name) != nullptr ||
        find_named(spec_.counts, name) != nullptr) {
      throw yaml.error("{} names something else already; to share a count, write its name alone", quote(name));
    }
    const Tensor* own = yaml.find("name") != nullptr ? find_named(spec_.outputs, name) : nullptr;
    spec_.counts.push_back(
        {{name, ""}, most, own != nullptr ? static_cast<int>(own - spec_.outputs.data()) : spec_.output_count()});
    return {Extent::Kind::kCounted, most, static_cast<int>(spec_.counts.size()) - 1};
  }

  Range read_range(const Yaml& yaml) {
    const std::vector<Yaml> ends = listed_formulas(yaml);
    if (yaml.kind != Yaml::Kind::kList || ends.size() != 2) {
      throw yaml.error("expected the least and the greatest value, such as [0, N-1], but found {}", yaml.found());
    }
    const auto read_end = [&](const Yaml& end) -> std::variant<Formula, double> {
      if (const auto real = parse_real(end.text); real && std::isfinite(*real)) {
        return *real;
      }
      Formula formula = parse_formula(end);
      resolve(formula, end, Role::kInput, nullptr);
      return formula;
    };
    return {read_end(ends[0]), read_end(ends[1]), fmt::format("[{}, {}]", ends[0].text, ends[1].text)};
  }

  void resolve(Formula& formula, const Yaml& yaml, Role role, const Tensor* tensor) {
    formula.for_each_name([&](Formula& named) {
      if (Parameter* attribute = find_named(spec_.attributes, named.name)) {
        return use_attribute(*attribute, named, yaml);
      }
      const Symbol* symbol = find_named(spec_.symbols, named.name);
      const Count* count = find_named(spec_.counts, named.name);
      if (symbol == nullptr && count == nullptr) {
        std::vector<std::string> names;
        std::ranges::transform(spec_.symbols, std::back_inserter(names), &Named::name);
        std::ranges::transform(spec_.attributes, std::back_inserter(names), &Named::name);
        throw yaml.error("{} is neither an attribute nor the name of an input's extent; {}", quote(named.name),
                         suggestion(named.name, names));
      }
      if (named.index) {
        throw yaml.error("{} is an extent, and takes no index", quote(named.name));
      }
      if (count != nullptr) {
        named = role == Role::kWorkspace ? count->most
                                         : throw yaml.error(
                                               "TensorRT does no arithmetic on the data-dependent {}; "
                                               "give this extent an at_most of its own",
                                               quote(named.name));
      } else if (const Tensor& owner = spec_.inputs[symbol->input];
                 role == Role::kInput && tensor != nullptr && owner.is_optional && &owner != tensor) {
        throw yaml.error("{} is unknown when {} is absent; use another name here", quote(named.name),
                         quote(owner.name));
      }
    });
  }

  const Yaml& yaml_;
  Spec& spec_;
};

bool is_open(const std::string& text) { return std::ranges::count(text, '(') > std::ranges::count(text, ')'); }

}  // namespace

std::vector<Yaml> listed_formulas(const Yaml& list) {
  std::vector<Yaml> formulas;
  for (const Yaml& item : list.items) {
    if (!formulas.empty() && is_open(formulas.back().text) && item.kind == Yaml::Kind::kScalar) {
      formulas.back().text += ", " + item.text;
    } else {
      formulas.push_back(filled_in(item));
    }
  }
  return formulas;
}

Yaml mended(Yaml map) {
  for (size_t index = 1; index < map.keys.size();) {
    if (is_open(map.items[index - 1].text) && map.items[index].kind == Yaml::Kind::kNull) {
      map.items[index - 1].text += ", " + map.keys[index].text;
      map.keys.erase(map.keys.begin() + static_cast<int64_t>(index));
      map.items.erase(map.items.begin() + static_cast<int64_t>(index));
    } else {
      ++index;
    }
  }
  return map;
}

void use_attribute(Parameter& attribute, const Formula& named, const Yaml& yaml) {
  const bool is_list = attribute.datatype.ends_with("[]");
  if (!attribute.datatype.starts_with("int") && !attribute.datatype.starts_with("bool")) {
    throw yaml.error("formulas are of integers, but {} is {}; write -1, and compute the extent in `shapes`",
                     quote(named.name), attribute.datatype);
  }
  if (is_list != named.index.has_value()) {
    throw yaml.error("{} is {}; write it as \"{}{}\"", quote(named.name), attribute.datatype, named.name,
                     is_list ? "[0]" : "");
  }
  require_length(attribute, named.index.value_or(-1) + 1);
}

void read_shapes(const Yaml& operator_map, Spec& spec) { ShapeReader(operator_map, spec).read(); }

}  // namespace plugsmith::spec
