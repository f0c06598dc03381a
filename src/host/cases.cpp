#include "host/cases.h"

#include <set>

#include "base/text.h"
#include "host/runner.h"
#include "host/samples.h"
#include "model/analysis.h"
#include "model/weights.h"

namespace plugsmith::host {
namespace {

constexpr int kMostVisitsPerRun = 2;  // Of a node in a loop
constexpr double kMostGeneratedElements = 1 << 27;

struct Replaced {
  Original original;
  const model::Site* site = nullptr;
  bool reached = false;
  bool sampled = false;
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
      if (original.domain() == model::kPluginDomain) {
        const bool is_region = original.value_info_size() > 0;
        nodes_.emplace(original.name(),
                       Replaced{{&original, is_region ? nullptr : model::match_tuned(original.node().at(0))}});
      } else if (nodes_.contains(original.name())) {
        nodes_.at(original.name()).original.sizes = &original;
      }
    }
    for (const model::Site& site : analysis_.sites()) {
      if (Replaced* replaced = find(*site.node)) {
        replaced->site = &site;
        order_.push_back(replaced);
      }
    }
  }

  void generate(bool full_size, Python& python) {
    for (Replaced* replaced : order_) {
      const model::Site& site = *replaced->site;
      if (full_size && replaced->reached) {
        continue;
      }
      if ((full_size || replaced->original.tuned == nullptr) && largest_tensor(site) > kMostGeneratedElements) {
        note(fmt::format("warning: {} is too large to try at its full size without --input",
                         model::place_of(*site.node)));
        continue;
      }
      std::mt19937 random(1);
      const Original& original = replaced->original;
      auto arrays = original.tuned != nullptr ? original.tuned->sample(site.input_types(), full_size, random)
                                              : sample_region(original, site, subject_.model, full_size, python);
      if (arrays) {
        replaced->sampled = true;
        const std::vector<Value> inputs(std::make_move_iterator(arrays->begin()),
                                        std::make_move_iterator(arrays->end()));
        visit_({*site.node, original, inputs, kGenerated});
      }
    }
  }

  bool all_visited() const {
    return std::ranges::all_of(order_, [](const Replaced* replaced) { return replaced->reached || replaced->sampled; });
  }

  void run(const Plugins& plugins, Python& python, Arrays inputs, const std::string& source) {
    std::map<const Replaced*, int> visits;
    bool in_foreign_plugin = false;
    const auto observe = [&](const onnx::NodeProto& node, const std::vector<Value>& values) {
      Replaced* replaced = find(node);
      in_foreign_plugin = replaced == nullptr;
      if (replaced != nullptr && visits[replaced]++ < kMostVisitsPerRun) {
        replaced->reached = true;
        visit_({node, replaced->original, values, source});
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
    cases.generate(false, python);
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
    attempt([&] { return invent_inputs(subject.model.proto.graph(), shapes); }, kFromGenerated, false);
  }
  cases.generate(true, python);
  if (!cases.all_visited() && !subject.inputs &&
      subject.shapes.empty()) {  // Some inputs only make sense in their model.
    attempt([&] { return invent_inputs(subject.model.proto.graph(), plausible_shapes(subject.model.proto.graph())); },
            kFromGenerated, false);
  }
}

}  // namespace plugsmith::host
