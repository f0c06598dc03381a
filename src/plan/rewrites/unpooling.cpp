// Max pooling whose indices serve only to unpool, as in SegNet.
//
// Exporters spell that with 64-bit indices into the whole tensor, and a scatter into zeros. Where the windows tile the
// image, a maximum's place in its window is enough. That is a small number of the data's own type and layout, and the
// unpooling is then a gather.
#include <numeric>

#include "model/definitions.h"
#include "plan/rewrites/round.h"
#include "plan/sizes.h"

namespace plugsmith::plan {
namespace {

constexpr const char* kPlacesKey = "plugsmith.places";
constexpr int64_t kLargestWindow = 64;  // bfloat16 counts exactly up to 256.
using model::kReshaping;

/// The window of a 2-D MaxPool or MaxUnpool, if its windows tile the image.
std::optional<model::Extents> tiling_window(const onnx::NodeProto& node) {
  const auto are_all = [&](const char* name, int64_t value) {
    const model::Extents values = model::ints_attribute(node, name);
    return std::ranges::count(values, value) == std::ssize(values);
  };
  const model::Extents window = model::ints_attribute(node, "kernel_shape");
  const model::Extents strides = model::ints_attribute(node, "strides");
  const bool tiles = window.size() == 2 && std::ranges::min(window) > 0 && std::ranges::max(window) <= kLargestWindow &&
                     model::volume(window) <= kLargestWindow &&
                     window == (strides.empty() ? model::Extents{1, 1} : strides) && are_all("pads", 0) &&
                     are_all("dilations", 1) && model::int_attribute(node, "ceil_mode", 0) == 0 &&
                     model::int_attribute(node, "storage_order", 0) == 0 &&
                     !model::string_attribute(node, "auto_pad", "").starts_with("SAME");
  return tiles ? std::optional(window) : std::nullopt;
}

const model::Site* producer_of(const model::Scope& scope, const std::string& name, std::string_view op_types) {
  const std::optional<size_t> site = scope.producer(name);
  return site && model::is_standard(*scope.site(*site).node, op_types) ? &scope.site(*site) : nullptr;
}

/// The last tensor of four axes that `name` is a reshaping of, or else the first one of any.
std::string before_reshaping(const model::Scope& scope, std::string name) {
  for (const model::Site* site = nullptr;
       scope.find(name).type.rank() != 4 && (site = producer_of(scope, name, kReshaping)) != nullptr;) {
    name = site->node->input(0);
  }
  return name;
}

struct Unpooling {
  size_t scatter;
  size_t last;  ///< The node whose output is the image
  std::string values;
};

/// The nodes that the pooling's indices end at, if all look like unpoolings.
std::vector<Unpooling> find_unpoolings(const model::Site& pool) {
  const model::Scope& scope = *pool.scope;
  std::vector<Unpooling> found;
  std::set<size_t> seen;
  for (std::vector<std::string> pending = {pool.node->output(1)}; !pending.empty();) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    if (scope.is_output(name)) {
      return {};
    }
    for (const size_t reader : scope.readers(name)) {
      const onnx::NodeProto& node = *scope.site(reader).node;
      const std::vector<size_t>& next = scope.readers(node.output(0));
      if (!seen.insert(reader).second) {
        continue;
      }
      if (model::is_standard(node, "Add Cast Sub") || model::is_reshaping(node)) {
        pending.push_back(node.output(0));
      } else if (model::is_standard(node, "MaxUnpool") && tiling_window(node) == tiling_window(*pool.node)) {
        found.push_back({reader, reader, node.input(0)});
      } else if (model::is_standard(node, "ScatterND") &&
                 model::string_attribute(node, "reduction", "none") == "none" && next.size() == 1 &&
                 model::is_standard(*scope.site(next[0]).node, "Reshape") && !scope.is_output(node.output(0))) {
        found.push_back({reader, next[0], before_reshaping(scope, node.input(2))});
      } else {
        return {};
      }
    }
  }
  return found;
}

/// Tests the arithmetic between the two nodes, in a graph whose shapes are fixed.
class Proof {
 public:
  Proof(const model::Graph& graph, const Options& options, size_t pool)
      : constants_(graph, options),
        index_(pool),
        pool_(graph.sites()[pool]),
        scope_(*pool_.scope),
        image_(pool_.input(0).type.extents()) {}

  /// Whether the image is known, and holds a window.
  bool applies() const { return image_.size() == 4 && std::ranges::min(image_) > 0 && has_windows(); }

  bool holds(const Unpooling& unpooling) {
    const model::Site& scatter = scope_.site(unpooling.scatter);
    const model::Extents pooled = pool_.output(0).type.extents();
    const model::Extents window = tiling_window(*pool_.node).value();
    const bool has_canvas = unpooling.scatter == unpooling.last
                                ? pooled[2] * window[0] == image_[2] && pooled[3] * window[1] == image_[3]
                                : scatter.input(0).type.rank() == 1 && is_zero(scatter.node->input(0));
    offsets_.assign(image_[0] * image_[1], 0);
    uses_ = 0;
    return has_canvas && scope_.site(unpooling.last).output(0).type.extents() == image_ &&
           scope_.find(unpooling.values).type.extents() == pooled &&
           add_terms(before_reshaping(scope_, scatter.node->input(1)), 1) && uses_ == 1 &&
           std::ranges::count(offsets_, 0) == std::ssize(offsets_);
  }

 private:
  bool has_windows() const {
    const model::Extents pooled = pool_.output(0).type.extents();
    return pooled.size() == 4 && std::ranges::min(pooled) > 0;
  }

  bool is_zero(const std::string& name) {
    if (const model::Site* site = producer_of(scope_, name, std::string(kReshaping) + " Cast Expand")) {
      return is_zero(site->node->input(0));
    }
    std::optional<model::Array> values = model::Array();
    if (const model::Site* site = producer_of(scope_, name, "ConstantOfShape"); site == nullptr) {
      values = scope_.find(name).known_values();
    } else if (const onnx::AttributeProto* value = model::find_attribute(*site->node, "value")) {
      values = constants_.read(value->t());
    }
    return values && values->bytes.find_first_not_of('\0') == std::string::npos;
  }

  /// PyTorch's exporters find where each plane starts from the first index of a pooling with windows of one element.
  bool is_start_of_planes(const std::string& name) const {
    const model::Site* slice = producer_of(scope_, name, "Slice");
    const model::Site* pool = slice != nullptr ? producer_of(scope_, slice->node->input(0), "MaxPool") : nullptr;
    const std::optional<model::Array> starts = pool != nullptr ? slice->known(1) : std::nullopt;
    return starts && std::ranges::count(starts->integers(), 0) == starts->size() &&
           slice->output(0).type.extents() == model::Extents{image_[0], image_[1], 1, 1} &&
           tiling_window(*pool->node) == model::Extents{1, 1} && pool->input(0).type.extents() == image_;
  }

  /// Adds up a sum of the pooling's indices, and of terms that are the same throughout a plane.
  bool add_terms(const std::string& name, int64_t sign) {
    if (name == pool_.node->output(1)) {
      uses_ += sign;
      return true;
    }
    const model::Element element = scope_.find(name).type.element();
    const bool is_wide = element == Proto::INT64 || (element == Proto::INT32 && model::volume(image_) <= INT32_MAX);
    if (scope_.find(name).is_static || !is_wide) {
      return is_wide && add_constant(name, sign);
    }
    if (const model::Site* site = producer_of(scope_, name, "Cast Identity")) {
      return add_terms(site->node->input(0), sign);
    }
    if (const model::Site* site = producer_of(scope_, name, "Add Sub")) {
      return add_terms(site->node->input(0), sign) &&
             add_terms(site->node->input(1), site->node->op_type() == "Add" ? sign : -sign);
    }
    for (int64_t plane = 0; plane < std::ssize(offsets_); ++plane) {
      offsets_[plane] += sign * plane * image_[2] * image_[3];
    }
    return is_start_of_planes(name);
  }

  bool add_constant(const std::string& name, int64_t sign) {
    const std::optional<model::Array>& values = constants_.of(index_, name);
    model::Extents extents = values ? values->extents : model::Extents();
    extents.insert(extents.begin(), std::max<int64_t>(4 - std::ssize(extents), 0), 1);
    if (!values || extents.size() != 4 || extents[2] * extents[3] != 1) {
      return false;
    }
    for (int64_t plane = 0; plane < std::ssize(offsets_); ++plane) {
      offsets_[plane] += sign * values->integer(plane / image_[1] % extents[0] * extents[1] + plane % extents[1]);
    }
    return true;
  }

  Constants constants_;
  size_t index_;
  const model::Site& pool_;
  const model::Scope& scope_;
  model::Extents image_;
  std::vector<int64_t> offsets_;  ///< What the arithmetic adds to the indices of each plane
  int64_t uses_ = 0;
};

/// The nodes are fused: TensorRT would take them, but with tensors of six axes between them.
class UnpoolingWriter {
 public:
  UnpoolingWriter(Round& round, size_t pool)
      : round_(round),
        index_(pool),
        pool_(round.site(pool)),
        window_(tiling_window(*pool_.node).value()),
        places_(round.graph.tensor_names.fresh(pool_.node->output(0) + "_places")) {}

  void pool() {
    Writer writer = round_.graph.writer(index_);
    const Value x = input_of(writer, pool_, 0);
    const Value counts = slice(shape_of(x), 0, 2, 4) / writer.integers(window_);
    const Value whole = round_.fused(
        writer.op("Slice", {x, writer.integers({0, 0}), counts * writer.integers(window_), writer.integers({2, 3})}));
    const Value shape = concat({slice(shape_of(x), 0, 0, 2), slice(counts, 0, 0, 1), writer.integers({window_[0]}),
                                slice(counts, 0, 1, 2), writer.integers({window_[1]})},
                               0);
    const Value windows = round_.fused(reshape(whole, shape));
    const Value maxima = round_.fused(reduce("ReduceMax", windows, {3, 5}, false));
    const Value is_less = round_.fused(less(windows, round_.fused(unsqueeze(maxima, {3, 5}))));
    const Value candidates = round_.fused(where(is_less, x.like(kLargestWindow), numbers(x)));
    writer.give(reduce("ReduceMin", candidates, {3, 5}, false), places_);
    writer.give(maxima, pool_.node->output(0));
    round_.planning.options.selection.labels.insert({places_, pool_.node->output(0)});
    for (onnx::NodeProto& node : writer.take_nodes()) {
      if (node.output(0) == places_) {
        model::add_metadata(node, kPlacesKey, "");
      }
      round_.graph.add(index_, std::move(node));
    }
    round_.graph.remove(index_);
    round_.cure(index_, "to give each maximum's place in its window");
  }

  void unpool(const Unpooling& unpooling) {
    Writer writer = round_.graph.writer(unpooling.last);
    const Value values = value_of(writer, pool_, unpooling.values);
    // The Expand changes nothing, but makes what follows wait for the values, and so keeps it out of the pooling's
    // plugin.
    const Value late = round_.fused(expand(writer.tensor(places_, values.element), shape_of(values)));
    const Value places = round_.fused(unsqueeze(late, {3, 5}));
    const Value is_chosen = round_.fused(equal(places, numbers(values)));
    const Value windows = round_.fused(where(is_chosen, round_.fused(unsqueeze(values, {3, 5})), values.like(0)));
    Value image = round_.fused(reshape(windows, shape_of(values) * writer.integers({1, 1, window_[0], window_[1]})));
    if (!is_tiled()) {
      const Value rest = slice(shape_of(input_of(writer, pool_, 0)) - shape_of(image), 0, 2, 4);
      image = writer.op("Pad", {image, concat({writer.integers(model::Extents(6)), rest}, 0)});
    }
    const std::string& output = round_.site(unpooling.last).node->output(0);
    writer.give(image, output);
    round_.planning.options.selection.labels.insert(output);
    round_.graph.add(unpooling.last, writer);
    round_.graph.remove(unpooling.last);
    round_.report_slow(unpooling.last, "it ends an unpooling, which TensorRT runs as a scatter");
  }

 private:
  bool is_tiled() const {
    const model::Extents image = pool_.input(0).type.extents();
    return image[2] > 0 && image[3] > 0 && image[2] % window_[0] == 0 && image[3] % window_[1] == 0;
  }

  /// The places of a window, for [N,C,rows,height,columns,width].
  Value numbers(const Value& like) {
    model::Extents places(model::volume(window_));
    std::iota(places.begin(), places.end(), 0);
    return round_.fused(
        cast(like.writer->constant(model::integer_array({window_[0], 1, window_[1]}, places)), like.element));
  }

  Round& round_;
  size_t index_;
  const model::Site& pool_;
  model::Extents window_;
  std::string places_;
};

}  // namespace

bool holds_places_of_maxima(const model::Scope::Tensor& tensor) {
  return tensor.producer != nullptr && model::find_metadata(*tensor.producer, kPlacesKey) != nullptr;
}

void rewrite_unpooling(Round& round) {
  TrialGraphs trials(round.graph, round.planning.operators);
  const auto holds = [&](size_t index, const std::vector<Unpooling>& unpoolings, const model::Graph& graph) {
    Proof proof(graph, round.planning.options, index);
    return proof.applies() && std::ranges::all_of(unpoolings, [&](const Unpooling& one) { return proof.holds(one); });
  };
  for (const size_t index : round.graph.scopes().front().sites) {
    const model::Site& site = round.site(index);
    if (round.open(index) == nullptr || !round.can_write() || !model::is_standard(*site.node, "MaxPool") ||
        !model::has_output(*site.node, 1) || !tiling_window(*site.node) || site.input(0).type.rank() != 4 ||
        !model::is_float(site.input(0).type.element()) || !round.planning.options.fuses) {
      continue;
    }
    const std::vector<Unpooling> unpoolings = find_unpoolings(site);
    const auto holds_in = [&](const model::Graph& graph) { return holds(index, unpoolings, graph); };
    if (!unpoolings.empty() && trials.all_of(site.input(0).type, holds_in)) {
      UnpoolingWriter writer(round, index);
      writer.pool();
      std::ranges::for_each(unpoolings, [&](const Unpooling& one) { writer.unpool(one); });
    }
  }
}

}  // namespace plugsmith::plan
