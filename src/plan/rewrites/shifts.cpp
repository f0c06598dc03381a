// A stack of one tensor's copies, each shifted along the last axis, as in a stereo network's concatenation volume.
//
// Exporters write a Pad and a Slice for each copy. With --optimize it becomes one gather, for the compiler to fuse with
// its neighbours.
#include "model/definitions.h"
#include "plan/rewrites/round.h"
#include "plan/sizes.h"
#include "plan/steps.h"

namespace plugsmith::plan {
namespace {

/// Along the last axis, element j is the source's j + offset, except for some zeros at each end.
struct Copy {
  std::string source;
  int64_t offset = 0;
  int64_t zeros_before = 0;
  int64_t zeros_after = 0;
  int64_t growth = 0;  ///< How much longer than the source it is

  /// A negative number cuts elements off.
  Copy padded(int64_t before, int64_t after) const {
    return {source, offset - before, std::max<int64_t>(zeros_before + before, 0),
            std::max<int64_t>(zeros_after + after, 0), growth + before + after};
  }

  bool operator==(const Copy&) const = default;
};

using Margins = std::optional<std::pair<int64_t, int64_t>>;

/// In a graph whose shapes are fixed.
class CopyTracer {
 public:
  CopyTracer(const model::Graph& graph, const Options& options)
      : scope_(graph.scopes().front()), constants_(graph, options) {}

  Copy copy_of(const std::string& name) {
    const std::optional<size_t> index = scope_.producer(name);
    if (!index || !model::is_standard(*scope_.site(*index).node, "Pad Slice")) {
      return {name};
    }
    const model::Site& site = scope_.site(*index);
    const model::Extents from = site.input(0).type.extents();
    const Margins margins = from.empty() || from.back() < 0 ? std::nullopt
                            : site.node->op_type() == "Pad" ? margins_of_pad(*index, from)
                                                            : margins_of_slice(*index, from);
    return margins ? copy_of(site.node->input(0)).padded(margins->first, margins->second) : Copy{name};
  }

 private:
  /// Nothing if the node has that input, but it is not known.
  std::optional<model::Extents> integers(size_t index, int input, model::Extents absent = {}) {
    if (!model::has_input(*scope_.site(index).node, input)) {
      return absent;
    }
    const std::optional<model::Array>& values = constants_.of_input(index, input);
    return values ? std::optional(values->integers()) : std::nullopt;
  }

  Margins margins_of_pad(size_t index, const model::Extents& from) {
    const onnx::NodeProto& node = *scope_.site(index).node;
    const std::optional<model::Array>& filler = constants_.of_input(index, 2);
    const bool has_zeros = !model::has_input(node, 2) || (filler && filler->size() == 1 && filler->get(0) == 0);
    model::Extents pads = integers(index, 1).value_or(model::Extents());
    if (!has_zeros || model::string_attribute(node, "mode", "constant") != "constant" || model::has_input(node, 3) ||
        pads.size() != 2 * from.size()) {
      return std::nullopt;
    }
    const std::pair margins{std::exchange(pads[from.size() - 1], 0), std::exchange(pads.back(), 0)};
    return std::ranges::count(pads, 0) == std::ssize(pads) ? Margins(margins) : std::nullopt;
  }

  /// An end that lies beyond the axis only at this size does not count.
  Margins margins_of_slice(size_t index, const model::Extents& from) {
    const auto only = [&](int input, int64_t absent) {
      const std::optional<model::Extents> values = integers(index, input, {absent});
      return values && values->size() == 1 ? std::optional(values->front()) : std::nullopt;
    };
    const int64_t length = from.back();
    const std::optional<int64_t> start = only(1, 0);
    const std::optional<int64_t> end = only(2, 0);
    if (!start || !end || (only(3, 0) != -1 && only(3, 0) != std::ssize(from) - 1) || only(4, 1) != 1 ||
        *start < -length || *end < -length || (*end > length && *end < INT32_MAX)) {
      return std::nullopt;
    }
    const int64_t first = *start < 0 ? *start + length : *start;
    const int64_t last = *end < 0 ? *end + length : std::min(*end, length);
    return first < last ? Margins({-first, last - length}) : std::nullopt;
  }

  const model::Scope& scope_;
  Constants constants_;
};

/// The tensors that a Concat stacks along a new axis, if that is not the last.
std::vector<std::string> stacked_by(const model::Site& site, int64_t axis) {
  std::vector<std::string> parts;
  for (const std::string& name : site.node->input()) {
    const model::Scope::Tensor& part = site.scope->find(name);
    if (part.producer == nullptr || !model::is_standard(*part.producer, "Unsqueeze")) {
      return {};
    }
    model::Extents extents = site.scope->find(part.producer->input(0)).type.extents();
    if (axis >= std::ssize(extents)) {
      return {};
    }
    extents.insert(extents.begin() + axis, 1);
    if (extents != part.type.extents()) {
      return {};
    }
    parts.push_back(part.producer->input(0));
  }
  return parts;
}

void write_gather(Round& round, size_t index, int64_t axis, const std::vector<Copy>& copies) {
  const model::Site& site = round.site(index);
  Writer writer = round.graph.writer(index);
  const auto each = [&](int64_t Copy::*member) {
    model::Extents numbers;
    std::ranges::transform(copies, std::back_inserter(numbers), member);
    return writer.constant(model::integer_array({std::ssize(copies), 1}, numbers));
  };
  const int64_t last = site.output(0).type.rank().value() - 2;
  const Value x = value_of(writer, site, copies[0].source);
  const Value length = length_of(x, last) + static_cast<double>(copies[0].growth);
  const Value columns = round.fused(range(length));
  const Value has_begun = round.fused(unary("Not", round.fused(less(columns, each(&Copy::zeros_before)))));
  const Value is_inside =
      round.fused(both(has_begun, round.fused(less(round.fused(columns + each(&Copy::zeros_after)), length))));
  const Value places = round.fused(where(is_inside, round.fused(columns + each(&Copy::offset)), columns.like(0)));
  const Value shifted = round.fused(where(is_inside, round.fused(gather(x, places, last)), x.like(0)));
  std::vector<int64_t> order;
  for (int64_t own = 0; own <= last + 1; ++own) {
    order.push_back(own == axis ? last : own - (own > axis && own <= last ? 1 : 0));
  }
  const std::string& output = site.node->output(0);
  round.planning.options.selection.labels.insert(output);
  round.replace(index, writer, {transpose(shifted, order)}, "");
  round.report_slow(index, "it stacks shifted copies, which TensorRT makes one by one");
}

}  // namespace

void gather_shifted_copies(Round& round) {
  const Options& options = round.planning.options;
  TrialGraphs trials(round.graph, round.planning.operators);
  for (const size_t index : round.graph.scopes().front().sites) {
    const model::Site& site = round.site(index);
    const model::Type& type = site.output(0).type;
    if (!model::is_standard(*site.node, "Concat") || site.node->input_size() < Steps::kFewest || !round.can_write() ||
        !options.optimizes(*site.node) || !options.fuses || type.rank().value_or(0) < 2 ||
        !model::is_float(type.element()) || round.has_changed()) {
      continue;
    }
    const int64_t given = model::int_attribute(*site.node, "axis", 0);
    const int64_t axis = given < 0 ? given + type.rank().value() : given;
    const std::vector<std::string> parts = axis >= 0 ? stacked_by(site, axis) : std::vector<std::string>();
    std::vector<Copy> copies;
    const auto are_shifted = [&](const model::Graph& graph) {
      CopyTracer tracer(graph, options);
      std::vector<Copy> own;
      std::ranges::transform(parts, std::back_inserter(own), [&](const auto& part) { return tracer.copy_of(part); });
      const bool has_one_source = std::ranges::count(own, own[0].source, &Copy::source) == std::ssize(own);
      const bool is_as_before = copies.empty() || copies == own;
      copies = std::move(own);
      return has_one_source && is_as_before;
    };
    if (!parts.empty() && trials.all_of(type, are_shifted)) {
      write_gather(round, index, axis, copies);
    }
  }
}

}  // namespace plugsmith::plan
