// Turns the sparse nodes of Lidar_AI_Solution and Autoware into this folder's. See docs/sparse.md.
//
// It is a pass over the graph, and no operator's spelling, because the plugins do not match the nodes one to one: maps
// are shared, counts are threaded through, and the nodes after a convolution fuse into it.
#include <onnx/defs/attr_proto_util.h>

#include "base/text.h"
#include "model/functions.h"
#include "model/weights.h"
#include "operator/tuned_support.h"
#include "plan/registry.h"
#include "sparse/tool/network.h"
#include "sparse/tool/nodes.h"

namespace plugsmith::sparse::rewriting {
namespace {

using plan::Diagnosis;
using plan::Remedy;

constexpr double kAssumedBatch = 1024;
constexpr int kIndicesInput = 3;  ///< plugsmith.torch.export adds it to the nodes of Lidar_AI_Solution.

bool is_sparse(const onnx::NodeProto& node) { return role_of(node) != Role::kOther; }

bool has_implicit_indices(const onnx::NodeProto& node) {
  const Role role = role_of(node);
  return (role == Role::kConvolution || role == Role::kMaxPool || role == Role::kScatterDense) &&
         !model::has_input(node, kIndicesInput);
}

/// Lidar_AI_Solution's Reshape, Transpose and Add are not ONNX's, and its input has the rows of the exporter's example.
void standardize(model::Graph& graph, std::vector<Diagnosis>& diagnoses) {
  onnx::GraphProto& proto = *graph.model().proto.mutable_graph();
  std::set<std::string> features;
  for (size_t site = 0; site < graph.size(); ++site) {
    onnx::NodeProto& node = graph.edit(site);
    if (has_implicit_indices(node) && node.input_size() > 0) {
      features.insert(node.input(0));
    }
    const bool is_layout = (node.op_type() == "Reshape" || node.op_type() == "Transpose") &&
                           model::find_attribute(node, "dims") != nullptr;
    const bool is_add = node.op_type() == "QuantAdd" || (model::is_standard(node, "Add") && node.attribute_size() > 0);
    if ((!is_layout && !is_add) || &graph.edit_scope(site) != &proto) {
      continue;
    }
    Diagnosis& diagnosis = diagnoses.emplace_back(plan::diagnosis_of(node, graph.id(site)));
    diagnosis.problem = {target::Verdict::kRefused, "its attributes are Lidar_AI_Solution's", target::kNever};
    diagnosis.remedy = Remedy::kRewrite;
    diagnosis.caveat = "as ONNX's";
    check_attributes(node);
    const std::vector<int64_t> dims = model::ints_attribute(node, "dims");
    node.clear_attribute();
    node.clear_domain();
    if (is_add) {
      node.set_op_type("Add");
    } else if (node.op_type() == "Transpose") {
      *node.add_attribute() = onnx::MakeAttribute("perm", dims);
    } else if (node.input_size() == 1) {
      *node.add_input() = graph.tensor_names.fresh(model::label_of(node) + "_shape");
      graph.add_initializer(proto, node.input(1), model::tensor_of(model::integer_array({std::ssize(dims)}, dims)));
    }
  }
  for (onnx::ValueInfoProto& input : *proto.mutable_input()) {
    if (const model::Type type(&input.type());
        features.contains(input.name()) && type.rank() == 2 && type.shape().dim(0).dim_param().empty()) {
      input.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim(0)->set_dim_param("voxels");
    }
  }
  graph.commit();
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

class Walk {
 public:
  Walk(model::Graph& graph, Lowering how) : network_(graph, how) {}

  /// Gives the name of the plugin that takes the node's place, if one does.
  const char* visit(size_t site) {
    const onnx::NodeProto& node = network_.node(site);
    if (is_sparse(node)) {
      check_attributes(node);
    }
    switch (role_of(node)) {
      case Role::kConvolution: return convolve(site);
      case Role::kMaxPool: return pool(site);
      case Role::kScatterDense: return densify(site);
      case Role::kPairs: return pair(site);
      case Role::kGemm: return multiply(site);
      default: break;
    }
    if (!network_.how.is_reference && fuse_scatter(network_, site)) {
      return Densify::kName;
    }
    if (!network_.is_removed(site) && !pass_on(site)) {
      follow_rows(site);
    }
    return nullptr;
  }

  void finish() { network_.finish(); }

 private:
  const onnx::NodeProto& expect(size_t site, int inputs) const {
    const onnx::NodeProto& node = network_.node(site);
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
    for (const size_t site : network_.scope.sites) {
      if (role_of(network_.node(site)) == Role::kScatterDense) {
        batch = std::max<int64_t>(batch, densify_of(network_.node(site), {}).batch_size);
      }
    }
    double room = kMostKeys / 64;
    for (int64_t extent : grid) {
      room /= static_cast<double>(std::max<int64_t>(extent, 1));
    }
    return static_cast<int32_t>(batch > 0 ? std::min<int64_t>(batch, INT32_MAX)
                                          : static_cast<int64_t>(std::clamp(room, 1.0, kAssumedBatch)));
  }

  /// The input that Lidar_AI_Solution's graphs lack.
  SiteSet& add_indices(size_t site) {
    const model::Type& features = network_.scope.site(site).input(0).type;
    const std::vector<int64_t> grid = model::ints_attribute(network_.node(site), "input_spatial_shape");
    onnx::ValueInfoProto& input = *network_.graph.model().proto.mutable_graph()->add_input();
    input.set_name(network_.graph.tensor_names.fresh("indices"));
    *input.mutable_type() = model::tensor_type(onnx::TensorProto::INT32, {-1, std::ssize(grid) + 1});
    if (features.rank() == 2) {
      *input.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim(0) =
          model::without_invented_symbols(features.proto()).tensor_type().shape().dim(0);
    }
    SiteSet& sites = network_.sites_of(input.name());
    sites.batch = batch_size(network_.node(site), grid);
    return sites;
  }

  Rows implicit_rows(size_t site) {
    const onnx::NodeProto& node = network_.node(site);
    const std::string& name = node.input(0);
    if (network_.find_rows(name) == nullptr && model::has_input(node, kIndicesInput)) {
      SiteSet& sites = network_.sites_of(node.input(kIndicesInput));
      sites.batch = batch_size(node, model::ints_attribute(node, "input_spatial_shape"));
      network_.note_rows(name, sites, !sites.is_padded());
    } else if (network_.find_rows(name) == nullptr) {
      given_ = given_ != nullptr ? given_ : &add_indices(site);
      network_.note_rows(name, *given_, true);
    }
    return *network_.find_rows(name);
  }

  /// A second output, which the exporter adds, is the indices.
  SiteMap implicit_map(size_t site) {
    SiteSet& from = *implicit_rows(site).sites;
    const onnx::NodeProto& node = network_.node(site);
    SiteMap map = network_.map_for(site, from, geometry_of_layer(node, from.batch, from.grid));
    if (model::has_output(node, 1)) {
      network_.name_sites(node.output(1), *map.to);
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
    fuse_convolution(network_, site, implicit_map(site), 2);
    return Conv::kName;
  }

  const char* pool(size_t site) {
    const onnx::NodeProto& node = expect(site, 1);
    const SiteMap map = implicit_map(site);
    network_.add(site, model::label_of(node), MaxPool(),
                 {network_.current_name(node.input(0)), map.name, map.to->count},
                 {network_.define_rows(node.output(0), *map.to)});
    network_.remove(site);
    return MaxPool::kName;
  }

  const char* densify(size_t site) {
    const onnx::NodeProto& node = expect(site, 1);
    const Rows rows = implicit_rows(site);
    fuse_densify(network_, site, rows, densify_of(node, rows.sites->grid));
    return Densify::kName;
  }

  /// Its outputs are the indices, the map, what only spconv's kernels need, and the count.
  const char* pair(size_t site) {
    const onnx::NodeProto& node = expect(site, 1);
    const int outputs = node.op_type() == "GetIndicePairs" ? 4 : 5;
    if (node.output_size() < 2 || node.output_size() > outputs) {
      throw model::error_at(node, "expected {} outputs, but it has {}; check the export", outputs, node.output_size());
    }
    const Geometry geometry = geometry_of_pairs(node);
    const SiteMap map = network_.map_for(site, network_.sites_of(node.input(0)), geometry);
    network_.name_sites(node.output(0), *map.to);
    maps_.emplace(node.output(1), map);
    for (int output = 1; output < node.output_size(); ++output) {
      network_.offer(node.output(output), [=, this, &node] {
        if (output != outputs - 1) {
          throw model::error_at(node,
                                "only its convolutions may read output {}, {}, but something else does; take that out "
                                "of the export",
                                output, quote(node.output(output)));
        }
        add_length(site, node.output(0), node.output(output));
      });
    }
    network_.remove(site);
    return map.to->is_padded() ? Resample::kName : LookUp::kName;
  }

  /// From a shape, since TensorRT takes no plugin's count as one.
  void add_length(size_t site, const std::string& rows, const std::string& name) {
    model::Graph& graph = network_.graph;
    const std::string first = graph.add_constant(site, model::Array::zeros(onnx::TensorProto::INT64, {}));
    const std::string length = graph.add(site, "Gather", {graph.add(site, "Shape", {rows}), first});
    graph.add(site, model::make_cast(length, name, onnx::TensorProto::INT32));
  }

  const char* multiply(size_t site) {
    const onnx::NodeProto& node = expect(site, 3);
    const std::string& pairs = node.input(2);
    if (!maps_.contains(pairs)) {  // The application has made it, in the layout of our own maps.
      if (node.op_type() != "ImplicitGemm") {
        throw model::error_at(node, "its pairs must come from GetIndicePairs, but {} does not; export that node too",
                              quote(pairs));
      }
      SiteSet& sites = network_.sites_of(pairs);
      maps_.emplace(pairs, SiteMap{sites.indices, nullptr, &sites, -1});
    }
    const SiteMap& map = maps_.at(pairs);
    if (map.from != nullptr) {
      network_.note_rows(node.input(0), *map.from, !map.from->is_padded());
    }
    if (node.input_size() > 6) {
      throw model::error_at(node, "expected at most 6 inputs, but it has {}, as a quantized layer does; {}",
                            node.input_size(), "export it before it is quantized");
    }
    fuse_convolution(network_, site, map, 5);
    return Conv::kName;
  }

  /// For a node that only gives indices or a map another name.
  bool pass_on(size_t site) {
    const onnx::NodeProto& node = network_.node(site);
    const bool is_copy =
        model::is_standard(node, "Identity") ||
        (model::is_standard(node, "Cast") && model::int_attribute(node, "to", 0) == onnx::TensorProto::INT32);
    if (!is_copy || node.input_size() != 1 || node.output_size() != 1) {
      return false;
    }
    if (maps_.contains(node.input(0))) {
      maps_.emplace(node.output(0), maps_.at(node.input(0)));
    } else if (SiteSet* sites = network_.find_sites(node.input(0))) {
      network_.name_sites(node.output(0), *sites);
      network_.remove(site);
    }
    return true;
  }

  /// A node that works row by row takes padded tensors. Any other takes the user's, and is thought to keep their sites.
  void follow_rows(size_t site) {
    const onnx::NodeProto& node = network_.node(site);
    SiteSet* sites = nullptr;
    for (const std::string& name : node.input()) {
      const Rows* rows = network_.find_rows(name);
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
      const Rows* rows = network_.find_rows(name);
      return rows != nullptr && rows->is_whole && rows->sites == sites;
    };
    const bool has_whole = std::ranges::any_of(node.input(), is_whole);
    if (!has_whole || !works_by_row(network_.scope.site(site), is_whole)) {
      for (int output = 0; output < node.output_size(); ++output) {
        if (network_.scope.site(site).output(output).type.rank().value_or(2) >= 2) {
          network_.note_rows(node.output(output), *sites, false);
        }
      }
      return;
    }
    onnx::NodeProto& edited = network_.graph.edit(site);
    for (int input = 0; input < node.input_size(); ++input) {
      edited.set_input(input,
                       is_whole(node.input(input)) ? network_.current_name(node.input(input)) : node.input(input));
    }
    edited.set_output(0, network_.define_rows(node.output(0), *sites));
  }

  Network network_;
  SiteSet* given_ = nullptr;             ///< Those of the input that it adds
  std::map<std::string, SiteMap> maps_;  ///< By the user's name
  std::map<std::string, SiteMap> rulebooks_;
};

void lower(model::Graph& graph, const target::Target& target, Lowering how, std::vector<Diagnosis>& diagnoses) {
  if (std::ranges::any_of(graph.model().proto.graph().node(), has_implicit_indices)) {
    standardize(graph, diagnoses);
  }
  Walk walk(graph, how);
  for (const size_t index : graph.scopes().front().sites) {
    if (const char* plugin = walk.visit(index)) {
      Diagnosis& diagnosis = diagnoses.emplace_back(plan::diagnosis_of(graph.sites()[index]));
      diagnosis.problem = target::judge(graph.sites()[index], target);
      diagnosis.remedy = Remedy::kTuned;
      diagnosis.plugin = plugin;
    }
  }
  walk.finish();
}

/// Whether the model has sparse layers, and a spec answers to none of them.
bool has_network(const model::Model& model, const op::Operators& operators) {
  const model::Nodes& nodes = model.proto.graph().node();
  const auto has_spec = [&](const onnx::NodeProto& node) {
    return is_sparse(node) && operators.match(node) != nullptr;
  };
  return std::ranges::any_of(nodes, is_sparse) && std::ranges::none_of(nodes, has_spec);
}

void run_pass(plan::Planning& planning) {
  const plan::Options& options = planning.options;
  const model::Model& model = planning.graph.model();
  const auto is_served = [&](const onnx::NodeProto& node) {
    return is_sparse(node) && std::ranges::count(options.served, node.op_type(), &op::PluginKey::name) > 0;
  };
  if (!has_network(model, planning.operators) || std::ranges::any_of(model.proto.graph().node(), is_served) ||
      options.only_selected) {
    if (options.capacity > 0) {
      throw Error("--capacity is for sparse layers, but the model has none to replace; leave it out");
    }
    return;
  }
  if (options.portable) {
    throw Error("--portable: the model's sparse layers have no form in standard operators; leave the flag out");
  }
  lower(planning.graph, options.target,
        {.capacity = options.capacity,
         .reads_external_data = options.reads_external_data,
         .overflow_output = options.overflow_output},
        planning.diagnoses);
}

/// Each sparse node becomes its own plugin node, with nothing fused, folded or packed, and with room for every site.
void lower_for_reference(model::Model& model, const op::Operators& operators) {
  model::inline_functions(model.proto, model::functions_with(model.proto, is_sparse));
  if (!has_network(model, operators)) {
    return;
  }
  model::Graph graph(model, operators);
  std::vector<Diagnosis> unused;
  lower(graph, target::Target::parse("any"),
        {.capacity = kLargestExtent, .reads_external_data = true, .is_reference = true}, unused);
  model::import_opset(*model.proto.mutable_opset_import(), model::kPluginDomain, 1);
  for (onnx::NodeProto& node : *model.proto.mutable_graph()->mutable_node()) {
    if (node.domain() == model::kPluginDomain) {  // Checks would take it for the rewired model's node of that name.
      node.set_name(node.name() + "_unfused");
    }
  }
}

/// The types of the vendors' nodes, so that inference reaches the nodes after them.
std::vector<onnx::TypeProto> infer_vendor_layer(const onnx::NodeProto& node, const std::vector<model::Type>& inputs) {
  if (inputs.empty()) {
    return {};
  }
  const onnx::TypeProto features = model::tensor_type(inputs[0].element(), {-1, -1});
  const onnx::TypeProto indices = model::tensor_type(onnx::TensorProto::INT32, {-1, -1});
  switch (role_of(node)) {
    case Role::kConvolution:
    case Role::kGemm:
      return {op::with_extent_of(features, 1, inputs.size() > 1 ? inputs[1] : model::Type(), 0), indices};
    case Role::kMaxPool: return {op::with_extent_of(features, 1, inputs[0], 1), indices};
    case Role::kScatterDense:
      return {model::tensor_type(inputs[0].element(), model::ints_attribute(node, "output_shape"))};
    case Role::kPairs: return {op::with_extent_of(indices, 1, inputs[0], 1)};
    default: return {};
  }
}

}  // namespace
}  // namespace plugsmith::sparse::rewriting

namespace plugsmith::sparse {

void register_with(plan::Registry& registry) {
  registry.operators.add_spelling(match);
  registry.operators.add_shape_rule(rewriting::infer_vendor_layer);
  registry.passes.push_back({rewriting::run_pass, rewriting::lower_for_reference});
}

}  // namespace plugsmith::sparse
