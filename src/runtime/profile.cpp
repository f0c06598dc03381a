#include "runtime/profile.h"

#include "base/text.h"

namespace plugsmith::runtime {
namespace {

InputShapes first_of(std::initializer_list<InputShapes> choices) {
  InputShapes shapes;
  for (const InputShapes& choice : choices) {
    shapes.insert(choice.begin(), choice.end());
  }
  return shapes;
}

bool is_at_most(const model::Extents& lower, const model::Extents& upper) {
  return std::ranges::equal(lower, upper, std::less_equal());
}

}  // namespace

Profile::Profile(const onnx::GraphProto& graph, const ShapeRange& flagged, const InputShapes& usual)
    : needed_(shape_tensors(graph)) {
  for (const std::string& name : dynamic_inputs(graph)) {
    needed_.insert(name);
  }
  for (const onnx::ValueInfoProto& output : graph.output()) {
    outputs_.insert(output.name());
  }
  ShapeRange given = flagged;
  for (InputShapes& shapes : given) {  // A flag may repeat a fixed shape.
    std::erase_if(shapes, [&](const auto& entry) { return !needed_.contains(entry.first); });
  }
  InputShapes within;
  for (const auto& [name, numbers] : usual) {
    if ((!given[0].contains(name) || is_at_most(given[0][name], numbers)) &&
        (!given[2].contains(name) || is_at_most(numbers, given[2][name]))) {
      within[name] = numbers;
    }
  }
  range_[1] = first_of({given[1], within, given[2], given[0]});
  range_[0] = first_of({given[0], range_[1]});
  range_[2] = first_of({given[2], range_[1]});
}

void Profile::expect_complete(const std::string& flag) const {
  const auto& [least, usual, most] = range_;
  for (const std::string& name : needed_) {
    if (!usual.contains(name)) {
      throw Error("{}: TensorRT must know the shapes of the dynamic input {}; add --opt-shapes or --input", flag,
                  quote(name));
    }
    if (!is_at_most(least.at(name), usual.at(name)) || !is_at_most(usual.at(name), most.at(name))) {
      throw Error("{}: the minimum, optimum and maximum of {} must be in order, but are {}, {} and {}", flag,
                  quote(name), model::text_of(least.at(name)), model::text_of(usual.at(name)),
                  model::text_of(most.at(name)));
    }
  }
}

bool Profile::holds(const InputShapes& shapes) const {
  return std::ranges::all_of(needed_, [&](const std::string& name) {
    return range_[1].contains(name) && is_at_most(range_[0].at(name), shapes.at(name)) &&
           is_at_most(shapes.at(name), range_[2].at(name));
  });
}

InputShapes Profile::needed_part(size_t kind) const {
  InputShapes shapes = range_.at(kind);
  std::erase_if(shapes, [&](const auto& entry) { return !needed_.contains(entry.first); });
  return shapes;
}

std::string Profile::trtexec_flags() const {
  const bool is_one_point = range_[0] == range_[2];  // trtexec takes the optimum alone, or all three.
  std::string flags;
  for (size_t kind = 0; kind < range_.size(); ++kind) {
    InputShapes shapes;
    for (const auto& [name, numbers] : needed_part(kind)) {
      shapes[outputs_.contains(name) ? "__" + name : name] = numbers;  // The parser renames such an input.
    }
    if (!shapes.empty() && (kind == 1 || !is_one_point)) {
      flags += fmt::format(" --{}Shapes={}", kShapeKinds.at(kind), shell_word(escape(text_of(shapes))));
    }
  }
  return flags;
}

}  // namespace plugsmith::runtime
