#include "host/cases.h"

#include <set>

#include "base/text.h"
#include "host/runner.h"
#include "model/analysis.h"
#include "model/weights.h"

namespace plugsmith::host {
namespace {

constexpr int kMostVisitsPerRun = 2;  // Of a node in a loop
constexpr double kMostGeneratedElements = 1 << 27;

struct Replaced {
  const onnx::FunctionProto* original;
  std::unique_ptr<model::Tuned> tuned;
  const model::Site* site = nullptr;
  bool reached = false;
};

/// Counting only the extents that are known.
double largest_tensor(const model::Site& site) {
  double largest = 0;
  std::vector<model::Type> types = site.input_types();
  types.push_back(site.output(0).type);
  for (const model::Type& type : types) {
    double elements = 1;
    for (const int64_t extent : type.extents()) {
      elements *= extent < 0 ? 1 : static_cast<double>(extent);
    }
    largest = std::max(largest, elements);
  }
  return largest;
}

void warn_of_short_run(const std::exception& reason) {
  note(fmt::format("warning: {}; later plugins get generated values", reason.what()));
}

class Cases {
 public:
  Cases(const Subject& subject, const std::function<void(const Case&)>& visit)
      : subject_(subject), visit_(visit), analysis_(model::without_weights(subject.model)) {
    for (const onnx::FunctionProto& original : subject.originals.functions()) {
      if (auto tuned = original.node_size() == 1 ? model::match_tuned(original.node(0)) : nullptr) {
        nodes_.emplace(original.name(), Replaced{&original, std::move(tuned)});
      }
    }
    for (const model::Site& site : analysis_.sites()) {
      if (Replaced* replaced = find(*site.node)) {
        replaced->site = &site;
        order_.push_back(replaced);
      }
    }
  }

  void generate(bool full_size) {
    for (const Replaced* replaced : order_) {
      const model::Site& site = *replaced->site;
      if (full_size && replaced->reached) {
        continue;
      }
      if (full_size && largest_tensor(site) > kMostGeneratedElements) {
        note(fmt::format("warning: {} is too large to try at its full size without --input",
                         model::place_of(*site.node)));
        continue;
      }
      std::mt19937 random(1);
      std::vector<Value> inputs;
      for (model::Array& array : replaced->tuned->sample(site.input_types(), full_size, random)) {
        inputs.emplace_back(std::move(array));
      }
      visit_({*site.node, *replaced->original, *replaced->tuned, inputs, kGenerated});
    }
  }

  void run(const Plugins& plugins, Python& python, Arrays inputs, const std::string& source) {
    std::map<const Replaced*, int> visits;
    bool in_foreign_plugin = false;
    const auto observe = [&](const onnx::NodeProto& node, const std::vector<Value>& values) {
      Replaced* replaced = find(node);
      in_foreign_plugin = replaced == nullptr;
      if (replaced != nullptr && visits[replaced]++ < kMostVisitsPerRun) {
        replaced->reached = true;
        visit_({node, *replaced->original, *replaced->tuned, values, source});
      }
    };
    try {
      Runner(subject_.model, plugins, python, observe).run(std::move(inputs));
    } catch (const Fault& fault) {
      if (!in_foreign_plugin) {
        throw;
      }
      warn_of_short_run(fault);  // Not ours to judge: it may only lack a GPU.
    }
  }

 private:
  Replaced* find(const onnx::NodeProto& node) {
    const auto found = node.domain() == model::kPluginDomain ? nodes_.find(node.name()) : nodes_.end();
    return found != nodes_.end() ? &found->second : nullptr;
  }

  const Subject& subject_;
  const std::function<void(const Case&)>& visit_;
  model::Analysis analysis_;
  std::map<std::string, Replaced> nodes_;
  std::vector<Replaced*> order_;
};

}  // namespace

std::vector<std::string> Case::describe_inputs() const {
  std::vector<std::string> texts;
  for (const Value& input : inputs) {
    texts.push_back(input.describe());
  }
  return texts;
}

void for_each_case(const Subject& subject, const Plugins& plugins, Python& python, bool small_too,
                   const std::function<void(const Case&)>& visit) {
  Cases cases(subject, visit);
  if (small_too) {
    cases.generate(false);
  }
  const auto attempt = [&](const std::function<Arrays()>& inputs, const std::string& source, bool must_work) {
    try {
      cases.run(plugins, python, inputs(), source);
    } catch (const Error& error) {
      if (must_work) {
        throw;
      }
      warn_of_short_run(error);
    }
  };
  if (subject.inputs) {
    attempt([&] { return *subject.inputs; }, "the model's activations", !subject.incomplete);
  }
  for (const InputShapes& shapes : subject.shapes) {
    attempt([&] { return invent_inputs(subject.model.proto.graph(), shapes); },
            "the model's activations from generated inputs", false);
  }
  cases.generate(true);
}

}  // namespace plugsmith::host
