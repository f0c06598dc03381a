#include "plan/steps.h"

#include "model/definitions.h"

namespace plugsmith::plan {
namespace {

using Operand = Steps::Operand;

std::optional<Operand> made_in(const Steps& steps, size_t step, const std::string& name, Operand::Kind kind) {
  const auto found = std::ranges::find(steps.sites[step], steps.scope->producer(name));
  if (found == steps.sites[step].end()) {
    return std::nullopt;
  }
  const auto& outputs = steps.scope->site(*found).node->output();
  return Operand{kind, static_cast<size_t>(found - steps.sites[step].begin()),
                 static_cast<int>(std::ranges::find(outputs, name) - outputs.begin())};
}

/// For a step after the second, from what the second and the one before have there.
std::optional<Operand> operand_of(const Steps& steps, size_t step, size_t position, int input) {
  const std::string& name = steps.node(step, position).input(input);
  const std::string& before = steps.node(step - 1, position).input(input);
  if (name == before) {
    const std::optional<size_t> producer = steps.scope->producer(name);
    const bool is_outside = !producer || !steps.step_of.contains(*producer) || steps.step_of.at(*producer) == 0;
    return is_outside ? std::optional(Operand{Operand::Kind::kShared}) : std::nullopt;
  }
  const std::optional<model::Array> values = steps.scope->find(name).small_values();
  const std::optional<model::Array> earlier = steps.scope->find(before).small_values();
  if (values && earlier && values->element == earlier->element && values->extents == earlier->extents) {
    if (values->bytes == earlier->bytes) {
      return Operand{Operand::Kind::kShared};
    }
    const bool is_counter = values->element == onnx::TensorProto::INT64 && values->rank() == 0 &&
                            !model::is_shape_operand(steps.node(step, position), input);
    return is_counter ? std::optional(Operand{Operand::Kind::kCounter, 0, 0, values->integer(0) - earlier->integer(0)})
                      : std::nullopt;
  }
  const std::optional<Operand> own = made_in(steps, step, name, Operand::Kind::kOwn);
  if (own) {
    return own == made_in(steps, step - 1, before, Operand::Kind::kOwn) ? own : std::nullopt;
  }
  const bool starts_outside = step > 2 || !made_in(steps, 1, before, Operand::Kind::kOwn);
  return starts_outside ? made_in(steps, step - 1, name, Operand::Kind::kPrevious) : std::nullopt;
}

bool are_alike(onnx::NodeProto a, onnx::NodeProto b) {
  for (onnx::NodeProto* own : {&a, &b}) {
    own->clear_name();
    own->clear_doc_string();
    own->clear_metadata_props();
    std::ranges::for_each(*own->mutable_input(), &std::string::clear);
    std::ranges::for_each(*own->mutable_output(), &std::string::clear);
  }
  return model::subgraphs_of(a).empty() && !model::is_random(a) && a.SerializeAsString() == b.SerializeAsString();
}

bool find_operands(Steps& steps) {
  for (size_t step = 2; step < steps.sites.size(); ++step) {
    for (size_t position = 0; position < steps.sites[step].size(); ++position) {
      if (!are_alike(steps.node(step, position), steps.node(1, position))) {
        return false;
      }
      for (int input = 0; input < steps.node(step, position).input_size(); ++input) {
        const std::optional<Operand> operand = operand_of(steps, step, position, input);
        if (!operand || steps.operands.try_emplace({position, input}, *operand).first->second != *operand) {
          return false;
        }
      }
    }
  }
  return true;
}

}  // namespace

std::optional<Steps> find_steps(const model::Scope& scope, const std::vector<std::string>& results) {
  Steps steps{&scope};
  for (const std::string& result : results) {
    std::vector<size_t>& step = steps.sites.emplace_back();
    for (std::vector<std::string> pending = {result}; !pending.empty();) {
      const std::optional<size_t> producer =
          scope.find(pending.back()).is_constant ? std::nullopt : scope.producer(pending.back());
      pending.pop_back();
      if (producer && steps.step_of.try_emplace(*producer, steps.sites.size() - 1).second) {
        step.push_back(*producer);
        std::ranges::copy(model::reads_of(*scope.site(*producer).node), std::back_inserter(pending));
      }
    }
    std::ranges::sort(step);
    if (step.empty() || scope.producer(result) != step.back() ||
        (steps.sites.size() > 2 && step.size() != steps.sites[1].size())) {
      return std::nullopt;
    }
  }
  return find_operands(steps) ? std::optional(std::move(steps)) : std::nullopt;
}

}  // namespace plugsmith::plan
