// The plugin nodes of a sparse network while they are added: sets of sites, their maps, and the tensors on them.
//
// A layer that makes new sites has a fixed number of rows, so its tensors differ from the user's, and get new names.
// The user's name comes back, through a trimming node, only if something still reads it in the end.
#pragma once

#include <deque>
#include <functional>
#include <set>

#include "model/graph.h"
#include "operator/plugin_node.h"
#include "sparse/tool/dialects.h"

namespace plugsmith::sparse::rewriting {

struct SiteSet {
  std::string indices;
  std::string count;
  List grid;  ///< Empty until a layer says it
  int32_t batch = 1;

  // For sites that a layer made, whose tensors are padded:
  SiteSet* parent = nullptr;
  Resample maker = {};
  size_t site = 0;  ///< That of the layer
  onnx::NodeProto* node = nullptr;
  std::string trimmed = {};  ///< The indices that are in use, once something needs them

  bool is_padded() const { return parent != nullptr; }
};

struct SiteMap {
  std::string name;
  SiteSet* from;
  SiteSet* to;
  int64_t taps;  ///< -1 if that is not known
};

/// What one of the user's tensors has become.
struct Rows {
  std::string name;
  SiteSet* sites;
  bool is_whole;  ///< It has just as many rows as the sites' indices.
};

struct Lowering {
  int32_t capacity = 0;              ///< Of every layer that makes new sites; 0 leaves each its own
  bool reads_external_data = false;  ///< See plan::Options.
  bool is_reference = false;         ///< Nothing is fused or packed, and there is no output for overflows.
  bool overflow_output = false;      ///< There is one even if no layer can overflow.
};

class Network {
 public:
  Network(model::Graph& graph, Lowering how) : graph(graph), scope(graph.scopes().front()), how(how) {}

  const onnx::NodeProto& node(size_t site) const { return *scope.site(site).node; }

  /// The node that may fuse into a tensor's maker: its one reader, if it is no output.
  std::optional<size_t> fusible_reader(const std::string& name) const;

  /// Nothing if it is not constant.
  std::optional<model::Array> values_of(const std::string& name) const;
  std::string add_weights(const std::string& stem, const model::Array& values);

  template <class Op>
  onnx::NodeProto& add(size_t site, const std::string& name, Op op, const std::vector<std::string>& inputs,
                       const std::vector<std::string>& outputs) {
    onnx::NodeProto& node = graph.add(site, model::make_node(Op::kName, inputs, outputs));
    node.set_domain(model::kPluginDomain);
    node.set_name(names_.contains(name) ? graph.node_names.fresh(name) : name);
    names_.insert(node.name());
    op::write_attributes(op.attributes(), node);
    return node;
  }

  void remove(size_t site);
  bool is_removed(size_t site) const { return removed_.contains(site); }

  /// The sites of a tensor of indices. All the rows of one that no layer made are in use.
  SiteSet& sites_of(const std::string& indices);
  SiteSet* find_sites(const std::string& indices) const;

  /// Makes one of the user's names stand for the sites' indices.
  void name_sites(const std::string& name, SiteSet& sites);

  /// The map of the layer at `site`. Equal layers on the same sites share one.
  SiteMap map_for(size_t site, SiteSet& from, const Geometry& geometry);

  const Rows* find_rows(const std::string& name) const;
  std::string current_name(const std::string& name) const;

  /// Notes that one of the user's tensors lies on the sites, and stays as it is.
  void note_rows(const std::string& name, SiteSet& sites, bool is_whole);

  /// The name under which a whole tensor on the sites is to be made, in place of the user's.
  std::string define_rows(const std::string& name, SiteSet& sites);

  /// `make` adds the nodes that give one of the user's tensors, and is called only if that is read in the end.
  void offer(const std::string& name, std::function<void()> make) { offers_[name] = std::move(make); }

  void finish();

  model::Graph& graph;
  const model::Scope& scope;  ///< That of the main graph
  const Lowering how;

 private:
  SiteMap resample(size_t site, SiteSet& from, const Geometry& geometry);
  std::string look_up(size_t site, SiteSet& from, SiteSet& to, const MapOperator& map);
  std::string map_name(size_t site);
  const std::string& true_indices(SiteSet& sites);
  void add_overflow_output();
  void keep_what_is_read();
  void forget_rows_of_outputs();

  std::set<std::string> names_;  ///< Those of the plugin nodes
  std::deque<SiteSet> sites_;
  std::map<std::string, SiteSet*> sites_by_name_;
  std::map<std::pair<const SiteSet*, std::string>, SiteMap> maps_;
  std::map<std::string, Rows> rows_;
  std::map<std::string, std::function<void()>> offers_;
  std::set<size_t> removed_;
  std::string all_rows_;
};

/// Each replaces the node at `site`, and those after it that it can take in.
void fuse_convolution(Network& network, size_t site, const SiteMap& map, int bias_input);
void fuse_densify(Network& network, size_t site, const Rows& rows, Densify op);

/// Does the same for a standard scatter, if that only densifies.
bool fuse_scatter(Network& network, size_t site);

}  // namespace plugsmith::sparse::rewriting
