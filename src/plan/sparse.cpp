#include "plan/sparse.h"

#include <onnx/defs/attr_proto_util.h>

#include "base/text.h"
#include "model/functions.h"
#include "model/weights.h"
#include "plan/sparse_graph.h"

namespace plugsmith::plan {
namespace {

using sparse::Role;

constexpr double kAssumedBatch = 1024;

bool is_sparse(const onnx::NodeProto& node) { return sparse::role_of(node) != Role::kOther; }

bool has_implicit_indices(const onnx::NodeProto& node) {
  const Role role = sparse::role_of(node);
  return role == Role::kConvolution || role == Role::kMaxPool || role == Role::kScatterDense;
}

/// Lidar_AI_Solution's Reshape, Transpose and Add are not ONNX's, and its input has the rows of the exporter's example.
void standardize(model::Model& model, std::vector<Need>& met) {
  onnx::GraphProto& graph = *model.proto.mutable_graph();
  model::Editor editor(model.proto);
  std::set<std::string> features;
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    if (has_implicit_indices(node) && node.input_size() > 0) {
      features.insert(node.input(0));
    }
    const bool is_layout = (node.op_type() == "Reshape" || node.op_type() == "Transpose") &&
                           model::find_attribute(node, "dims") != nullptr;
    const bool is_add = node.op_type() == "QuantAdd" || (model::is_standard(node, "Add") && node.attribute_size() > 0);
    if (!is_layout && !is_add) {
      continue;
    }
    met.push_back({model::label_of(node), node.op_type(), node.domain(), model::place_of(node),
                   target::Problem{target::Verdict::kRefused, "its attributes are Lidar_AI_Solution's", target::kNever},
                   false, Remedy::kRewrite});
    met.back().caveat = "as ONNX's";
    sparse::check_attributes(node);
    const std::vector<int64_t> dims = model::ints_attribute(node, "dims");
    node.clear_attribute();
    node.clear_domain();
    if (is_add) {
      node.set_op_type("Add");
    } else if (node.op_type() == "Transpose") {
      *node.add_attribute() = onnx::MakeAttribute("perm", dims);
    } else if (node.input_size() == 1) {
      *node.add_input() = editor.tensor_names.fresh(model::label_of(node) + "_shape");
      editor.add_initializer(0, node.input(1), model::tensor_of(model::integer_array({std::ssize(dims)}, dims)));
    }
  }
  for (onnx::ValueInfoProto& input : *graph.mutable_input()) {
    if (const model::Type type(&input.type());
        features.contains(input.name()) && type.rank() == 2 && type.shape().dim(0).dim_param().empty()) {
      input.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim(0)->set_dim_param("voxels");
    }
  }
}

/// Whether each row of the result comes from the same row of the inputs that `has_rows` picks, and from no other.
bool works_by_row(const model::Site& site, const std::function<bool(const std::string&)>& has_rows) {
  static const std::vector<std::string> broadcasting = split(
      "Abs Add BatchNormalization Cast Celu Clip Div Dropout Elu Erf Exp Gelu HardSigmoid HardSwish Identity LeakyRelu "
      "Log Max Min Mish Mul Neg Pow PRelu Reciprocal Relu Selu Sigmoid Softplus Softsign Sqrt Sub Sum Tanh",
      ' ');
  const onnx::NodeProto& node = *site.node;
  const std::string& op = node.op_type();
  const model::Type& result = site.output(0).type;
  if (!model::is_standard(node.domain()) || node.output_size() != 1 || result.rank() != 2 ||
      (result.element() != onnx::TensorProto::FLOAT && result.element() != onnx::TensorProto::FLOAT16)) {
    return false;
  }
  const bool is_product = op == "MatMul" || (op == "Gemm" && model::int_attribute(node, "transA", 0) == 0);
  for (int input = 0; input < node.input_size(); ++input) {
    const model::Type& type = site.input(input).type;
    const bool is_shared = !model::has_input(node, input) || type.rank().value_or(2) < 2 ||
                           (type.rank() == 2 && type.extents()[0] == 1 && op != "Concat");
    if (is_product && input == 1 ? has_rows(node.input(input)) : !has_rows(node.input(input)) && !is_shared) {
      return false;
    }
  }
  const bool has_axis = op == "Concat" || op == "LayerNormalization" || op == "Softmax" || op == "LogSoftmax";
  return is_product || std::ranges::count(broadcasting, op) > 0 ||
         (has_axis && model::int_attribute(node, "axis", 1) % 2 != 0);
}

class SparseWalk {
 public:
  SparseWalk(model::Model& model, const Dataflow& flow, SparseLowering how)
      : proto_(*model.proto.mutable_graph()), graph_(model, flow, how) {}

  /// Gives the name of the plugin that takes the node's place, if one does.
  const char* visit(size_t site) {
    const onnx::NodeProto& node = graph_.node(site);
    if (is_sparse(node)) {
      sparse::check_attributes(node);
    }
    switch (sparse::role_of(node)) {
      case Role::kConvolution: return convolve(site);
      case Role::kMaxPool: return pool(site);
      case Role::kScatterDense: return densify(site);
      case Role::kPairs: return pair(site);
      case Role::kGemm: return multiply(site);
      default: break;
    }
    if (!graph_.how.is_reference && fuse_scatter(graph_, site)) {
      return sparse::Densify::kName;
    }
    if (!graph_.is_removed(site) && !pass_on(site)) {
      follow_rows(site);
    }
    return nullptr;
  }

  std::set<std::string> finish() {
    graph_.finish();
    return graph_.added;
  }

 private:
  const onnx::NodeProto& expect(size_t site, int inputs) const {
    const onnx::NodeProto& node = graph_.node(site);
    for (int input = 0; input < inputs; ++input) {
      if (!model::has_input(node, input) || !model::has_output(node, 0)) {
        throw model::error_at(node, "expected {} and an output, but it has {} and {}; check the export",
                              count_of(inputs, "named input"), node.input_size(), node.output_size());
      }
    }
    return node;
  }

  /// What the exporter or a densifying node says; else as much as the keys have room for, up to kAssumedBatch.
  int32_t batch_size(const onnx::NodeProto& first, const std::vector<int64_t>& grid) const {
    int64_t batch = model::int_attribute(first, "batch_size", 0);
    for (const size_t site : graph_.flow.sites) {
      if (sparse::role_of(graph_.node(site)) == Role::kScatterDense) {
        batch = std::max<int64_t>(batch, sparse::densify_of(graph_.node(site), {}).batch_size);
      }
    }
    double room = sparse::kMostKeys / 64;
    std::ranges::for_each(grid, [&](int64_t extent) { room /= static_cast<double>(std::max<int64_t>(extent, 1)); });
    return static_cast<int32_t>(batch > 0 ? std::min<int64_t>(batch, INT32_MAX)
                                          : static_cast<int64_t>(std::clamp(room, 1.0, kAssumedBatch)));
  }

  /// The input that Lidar_AI_Solution's graphs lack.
  SiteSet& add_indices(size_t site) {
    const model::Type& features = graph_.flow.site(site).input(0).type;
    const std::vector<int64_t> grid = model::ints_attribute(graph_.node(site), "input_spatial_shape");
    onnx::ValueInfoProto& input = *proto_.add_input();
    input.set_name(graph_.editor.tensor_names.fresh("indices"));
    *input.mutable_type() = model::tensor_type(onnx::TensorProto::INT32, {-1, std::ssize(grid) + 1});
    if (features.rank() == 2) {
      *input.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim(0) =
          model::without_invented_symbols(features.proto()).tensor_type().shape().dim(0);
    }
    SiteSet& sites = graph_.sites_of(input.name());
    sites.batch = batch_size(graph_.node(site), grid);
    return sites;
  }

  Rows implicit_rows(size_t site) {
    const std::string& name = graph_.node(site).input(0);
    if (graph_.find_rows(name) == nullptr) {
      given_ = given_ != nullptr ? given_ : &add_indices(site);
      graph_.note_rows(name, *given_, true);
    }
    return *graph_.find_rows(name);
  }

  /// A second output, which the exporter adds, is the indices.
  SiteMap implicit_map(size_t site) {
    SiteSet& from = *implicit_rows(site).sites;
    const onnx::NodeProto& node = graph_.node(site);
    SiteMap map = graph_.map_for(site, from, sparse::geometry_of_layer(node, from.batch, from.grid));
    if (model::has_output(node, 1)) {
      graph_.name_sites(node.output(1), *map.to);
    }
    check_rulebook(node, map);
    return map;
  }

  /// The vendor's layers share the map that "rulebook" names. Ours follow from each layer's own attributes.
  void check_rulebook(const onnx::NodeProto& node, const SiteMap& map) {
    const std::string key = model::string_attribute(node, "rulebook", "");
    if (key.empty() || map.taps == 1) {  // spconv uses no map for a single tap.
      return;
    }
    const SiteMap& first = rulebooks_.try_emplace(key, map).first->second;
    const bool goes_back = model::int_attribute(node, "inverse", 0) != 0 && first.to == map.from;
    if (first.name != map.name && !goes_back) {
      throw model::error_at(node,
                            "it shares the \"rulebook\" {} with a layer on other sites, or with another window; give "
                            "it an indice_key of its own",
                            quote(key));
    }
  }

  const char* convolve(size_t site) {
    expect(site, 2);
    fuse_convolution(graph_, site, implicit_map(site), 2);
    return sparse::Conv::kName;
  }

  const char* pool(size_t site) {
    const onnx::NodeProto& node = expect(site, 1);
    const SiteMap map = implicit_map(site);
    graph_.add(site, model::label_of(node), sparse::MaxPool(),
               {graph_.current_name(node.input(0)), map.name, map.to->count},
               {graph_.define_rows(node.output(0), *map.to)});
    graph_.remove(site);
    return sparse::MaxPool::kName;
  }

  const char* densify(size_t site) {
    const onnx::NodeProto& node = expect(site, 1);
    const Rows rows = implicit_rows(site);
    fuse_densify(graph_, site, rows, sparse::densify_of(node, rows.sites->grid));
    return sparse::Densify::kName;
  }

  /// Its outputs are the indices, the map, what only spconv's kernels need, and the count.
  const char* pair(size_t site) {
    const onnx::NodeProto& node = expect(site, 1);
    const int outputs = node.op_type() == "GetIndicePairs" ? 4 : 5;
    if (node.output_size() < 2 || node.output_size() > outputs) {
      throw model::error_at(node, "expected {} outputs, but it has {}; check the export", outputs, node.output_size());
    }
    const sparse::Geometry geometry = sparse::geometry_of_pairs(node);
    const SiteMap map = graph_.map_for(site, graph_.sites_of(node.input(0)), geometry);
    graph_.name_sites(node.output(0), *map.to);
    maps_.emplace(node.output(1), map);
    for (int output = 1; output < node.output_size(); ++output) {
      graph_.offer(node.output(output), [=, this, &node] {
        if (output != outputs - 1) {
          throw model::error_at(node,
                                "only its convolutions may read output {}, {}, but something else does; take that out "
                                "of the export",
                                output, quote(node.output(output)));
        }
        add_length(site, node.output(0), node.output(output));
      });
    }
    graph_.remove(site);
    return map.to->is_padded() ? sparse::Resample::kName : sparse::LookUp::kName;
  }

  /// From a shape, since TensorRT takes no plugin's count as one.
  void add_length(size_t site, const std::string& rows, const std::string& name) {
    model::Editor& editor = graph_.editor;
    const std::string first = editor.add_constant(site, model::Array::zeros(onnx::TensorProto::INT64, {}));
    const std::string length = editor.add(site, "Gather", {editor.add(site, "Shape", {rows}), first});
    editor.add(site, model::make_cast(length, name, onnx::TensorProto::INT32));
  }

  const char* multiply(size_t site) {
    const onnx::NodeProto& node = expect(site, 3);
    const std::string& pairs = node.input(2);
    if (!maps_.contains(pairs)) {  // The application has made it, in the layout of our own maps.
      if (node.op_type() != "ImplicitGemm") {
        throw model::error_at(node, "its pairs must come from GetIndicePairs, but {} does not; export that node too",
                              quote(pairs));
      }
      SiteSet& sites = graph_.sites_of(pairs);
      maps_.emplace(pairs, SiteMap{sites.indices, nullptr, &sites, -1});
    }
    const SiteMap& map = maps_.at(pairs);
    if (map.from != nullptr) {
      graph_.note_rows(node.input(0), *map.from, !map.from->is_padded());
    }
    if (node.input_size() > 6) {
      throw model::error_at(node, "expected at most 6 inputs, but it has {}, as a quantized layer does; {}",
                            node.input_size(), "export it before it is quantized");
    }
    fuse_convolution(graph_, site, map, 5);
    return sparse::Conv::kName;
  }

  /// For a node that only gives indices or a map another name.
  bool pass_on(size_t site) {
    const onnx::NodeProto& node = graph_.node(site);
    const bool is_copy =
        model::is_standard(node, "Identity") ||
        (model::is_standard(node, "Cast") && model::int_attribute(node, "to", 0) == onnx::TensorProto::INT32);
    if (!is_copy || node.input_size() != 1 || node.output_size() != 1) {
      return false;
    }
    if (maps_.contains(node.input(0))) {
      maps_.emplace(node.output(0), maps_.at(node.input(0)));
    } else if (SiteSet* sites = graph_.find_sites(node.input(0))) {
      graph_.name_sites(node.output(0), *sites);
      graph_.remove(site);
    }
    return true;
  }

  /// A node that works row by row takes padded tensors. Any other takes the user's, and is thought to keep their sites.
  void follow_rows(size_t site) {
    const onnx::NodeProto& node = graph_.node(site);
    SiteSet* sites = nullptr;
    for (const std::string& name : node.input()) {
      const Rows* rows = graph_.find_rows(name);
      if (rows != nullptr && sites != nullptr && rows->sites != sites && rows->is_whole && given_ != nullptr &&
          model::is_standard(node, "Add")) {
        throw model::error_at(node,
                              "both inputs must lie on the same sites, but they are those of {} and of {}; "
                              "give the two branches the same strided layers",
                              quote(sites->indices), quote(rows->sites->indices));
      }
      sites = sites == nullptr && rows != nullptr ? rows->sites : sites;
    }
    if (sites == nullptr) {
      return;
    }
    const auto is_whole = [&](const std::string& name) {
      const Rows* rows = graph_.find_rows(name);
      return rows != nullptr && rows->is_whole && rows->sites == sites;
    };
    const bool has_whole = std::ranges::any_of(node.input(), is_whole);
    if (!has_whole || !works_by_row(graph_.flow.site(site), is_whole)) {
      for (int output = 0; output < node.output_size(); ++output) {
        if (graph_.flow.site(site).output(output).type.rank().value_or(2) >= 2) {
          graph_.note_rows(node.output(output), *sites, false);
        }
      }
      return;
    }
    onnx::NodeProto& edited = graph_.editor.node(site);
    for (int input = 0; input < node.input_size(); ++input) {
      edited.set_input(input, is_whole(node.input(input)) ? graph_.current_name(node.input(input)) : node.input(input));
    }
    edited.set_output(0, graph_.define_rows(node.output(0), *sites));
  }

  onnx::GraphProto& proto_;
  SparseGraph graph_;
  SiteSet* given_ = nullptr;             ///< Those of the input that it adds
  std::map<std::string, SiteMap> maps_;  ///< By the user's name
  std::map<std::string, SiteMap> rulebooks_;
};

PassResult lower_sparse_nodes(model::Model& model, const target::Target& target, SparseLowering how) {
  PassResult result;
  if (std::ranges::any_of(model.proto.graph().node(), has_implicit_indices)) {
    standardize(model, result.needs);
  }
  const model::Analysis analysis(model::without_weights(model));
  const Dataflow flow(analysis, analysis.sites_by_graph().front());
  SparseWalk walk(model, flow, how);
  for (const size_t site : flow.sites) {
    if (const char* plugin = walk.visit(site)) {
      Need& need = result.needs.emplace_back(need_of(flow.site(site)));
      need.problem = target::judge(flow.site(site), target);
      need.remedy = Remedy::kTuned;
      need.plugin = plugin;
    }
  }
  for (const std::string& name : walk.finish()) {
    result.added.try_emplace(name);
  }
  return result;
}

bool is_users_layer(const onnx::NodeProto& node) { return is_sparse(node) && model::match_user(node) != nullptr; }

}  // namespace

PassResult rewrite_sparse(model::Model& model, const Selection& selection) {
  const auto& nodes = model.proto.graph().node();
  const auto is_served = [&](const onnx::NodeProto& node) {
    return is_sparse(node) && std::ranges::count(selection.served, node.op_type(), &model::PluginKey::name) > 0;
  };
  const int32_t capacity = selection.sparse ? selection.sparse->capacity : 0;
  if (std::ranges::none_of(nodes, is_sparse) || std::ranges::any_of(nodes, is_users_layer) ||
      std::ranges::any_of(nodes, is_served) || selection.tpat_names) {
    if (capacity > 0) {
      throw Error("--capacity is for sparse layers, but the model has none to replace; leave it out");
    }
    return {};
  }
  if (selection.portable) {
    throw Error("--portable: the model's sparse layers have no form in standard operators; leave the flag out");
  }
  return lower_sparse_nodes(model, selection.target,
                            {.capacity = capacity,
                             .reads_external_data = selection.sparse.has_value(),
                             .overflow_output = selection.sparse && selection.sparse->overflow_output});
}

void lower_sparse_for_reference(model::Model& model) {
  model::inline_functions(model.proto, model::functions_with(model.proto, is_sparse));
  const auto& nodes = model.proto.graph().node();
  if (std::ranges::any_of(nodes, is_sparse) && std::ranges::none_of(nodes, is_users_layer)) {
    lower_sparse_nodes(model, target::Target::parse("any"), {sparse::kLargestExtent, true, true});
    model::import_opset(*model.proto.mutable_opset_import(), model::kPluginDomain, 1);
    for (onnx::NodeProto& node : *model.proto.mutable_graph()->mutable_node()) {
      if (node.domain() == model::kPluginDomain) {  // Checks would take it for the rewired model's node of that name.
        node.set_name(node.name() + "_unfused");
      }
    }
  }
}

}  // namespace plugsmith::plan
