#include "plan/sparse_graph.h"

#include "model/external.h"
#include "model/weights.h"

namespace plugsmith::plan {

SparseGraph::SparseGraph(model::Model& model, const Dataflow& flow, SparseLowering how)
    : flow(flow), how(how), editor(model.proto), model_(model) {}

std::optional<size_t> SparseGraph::fusible_reader(const std::string& name) const {
  const std::vector<size_t>& readers = flow.readers(name);
  if (how.is_reference || readers.size() != 1 || flow.is_output(name) || is_removed(readers[0])) {
    return std::nullopt;
  }
  return readers[0];
}

std::optional<model::Array> SparseGraph::values_of(const std::string& name) const {
  const auto tensor = editor.constant(flow.sites[0], name);
  const bool is_readable = tensor && model::size_of(model::element_of(*tensor)) > 0 &&
                           (how.reads_external_data || !model::is_external(*tensor));
  return is_readable ? std::optional(model::read_tensor(*tensor, model_.path)) : std::nullopt;
}

std::string SparseGraph::add_weights(const std::string& stem, const model::Array& values) {
  std::string name = editor.tensor_names.fresh(stem);
  editor.add_initializer(flow.sites[0], name, model::tensor_of(values));
  return name;
}

void SparseGraph::remove(size_t site) {
  removed_.insert(site);
  editor.remove(site);
}

SiteSet* SparseGraph::find_sites(const std::string& indices) const {
  const auto found = sites_by_name_.find(indices);
  return found != sites_by_name_.end() ? found->second : nullptr;
}

SiteSet& SparseGraph::sites_of(const std::string& indices) {
  if (SiteSet* sites = find_sites(indices)) {
    return *sites;
  }
  if (all_rows_.empty()) {
    all_rows_ = add_weights("all_rows", model::integer_array({1}, {INT32_MAX}, onnx::TensorProto::INT32));
  }
  const model::Element element = flow.tensor(indices).type.element();
  std::string own = indices;
  if (element != onnx::TensorProto::INT32 && element != onnx::TensorProto::UNDEFINED) {
    own = editor.add_cast(flow.sites[0], indices, onnx::TensorProto::INT32);
  }
  return *(sites_by_name_[indices] = &sites_.emplace_back(SiteSet{own, all_rows_, {}}));
}

void SparseGraph::name_sites(const std::string& name, SiteSet& sites) {
  sites_by_name_[name] = &sites;
  offer(name,
        [=, this, &sites] { editor.add(flow.sites[0], model::make_node("Identity", {true_indices(sites)}, {name})); });
}

std::string SparseGraph::map_name(size_t site) {
  const std::string label = model::label_of(node(site));
  return sparse::role_of(node(site)) == sparse::Role::kPairs ? label : editor.node_names.fresh(label + "_map");
}

SiteMap SparseGraph::resample(size_t site, SiteSet& from, const sparse::Geometry& geometry) {
  const std::string name = map_name(site);
  std::vector<std::string> outputs;
  for (const char* suffix : {"_indices", "_count", "_overflow", "_rows"}) {
    outputs.push_back(editor.tensor_names.fresh(name + suffix));
  }
  const int32_t capacity = how.capacity > 0 ? how.capacity : geometry.capacity;
  SiteSet& to = sites_.emplace_back(SiteSet{outputs[0],
                                            outputs[1],
                                            geometry.map.output_shape,
                                            geometry.map.batch_size,
                                            &from,
                                            {geometry.map, capacity, {}, {}}});
  to.node = &add(site, name, to.maker, {from.indices, from.count}, outputs);
  return {outputs[3], &from, &to, geometry.map.taps()};
}

std::string SparseGraph::look_up(size_t site, SiteSet& from, SiteSet& to, const sparse::MapOperator& map) {
  const std::string name = map_name(site);
  std::string output = editor.tensor_names.fresh(name + "_rows");
  if (&from == &to && to.is_padded() && !to.maker.has_inner() && to.grid == map.input_shape &&
      to.batch == map.batch_size) {
    to.maker.inner_size = map.window.size;
    to.maker.inner_dilation = map.window.dilation;
    to.node->clear_attribute();
    model::write_attributes(to.maker.attributes(), *to.node);
    to.node->add_output(output);
  } else {
    add(site, name, sparse::LookUp{map}, {from.indices, from.count, to.indices, to.count}, {output});
  }
  return output;
}

SiteMap SparseGraph::map_for(size_t site, SiteSet& from, const sparse::Geometry& geometry) {
  sparse::MapOperator map = geometry.map;
  if (geometry.kind == sparse::Geometry::kInverse) {
    if (!from.is_padded() || from.maker.window.size != map.window.size) {
      throw model::error_at(node(site),
                            "an inverse layer must follow a strided one with the kernel {}, but {}; check its "
                            "indice_key in the export",
                            map.window.size,
                            from.is_padded() ? fmt::format("that has {}", from.maker.window.size) : "there is none");
    }
    map = from.maker;
    std::swap(map.input_shape, map.output_shape);
    map.transposed = !map.transposed;
  } else if (from.grid.empty()) {
    from.grid = map.input_shape;
    from.batch = map.batch_size;
  }
  const std::string key = fmt::format("{} {} {} {} {} {} {} {} {}", static_cast<int>(geometry.kind), map.batch_size,
                                      map.input_shape, map.output_shape, map.window.size, map.window.stride,
                                      map.window.padding, map.window.dilation, map.transposed);
  if (const auto found = maps_.find({&from, key}); found != maps_.end()) {
    return found->second;
  }
  SiteSet& to = geometry.kind == sparse::Geometry::kInverse ? *from.parent : from;
  return maps_[{&from, key}] = geometry.kind == sparse::Geometry::kResampling
                                   ? resample(site, from, geometry)
                                   : SiteMap{look_up(site, from, to, map), &from, &to, map.taps()};
}

const Rows* SparseGraph::find_rows(const std::string& name) const {
  const auto found = rows_.find(name);
  return found != rows_.end() ? &found->second : nullptr;
}

std::string SparseGraph::current_name(const std::string& name) const {
  return rows_.contains(name) ? rows_.at(name).name : name;
}

void SparseGraph::note_rows(const std::string& name, SiteSet& sites, bool is_whole) {
  rows_.try_emplace(name, Rows{name, &sites, is_whole});
}

std::string SparseGraph::define_rows(const std::string& name, SiteSet& sites) {
  std::string own = sites.is_padded() ? editor.tensor_names.fresh(name + "_padded") : name;
  rows_.insert_or_assign(name, Rows{own, &sites, true});
  if (own != name) {
    offer(name, [=, this, &sites] {
      add(flow.sites[0], editor.node_names.fresh(name + "_trim"), sparse::Trim{{}, true},
          {own, sites.count, true_indices(sites)}, {name});
    });
  }
  return own;
}

const std::string& SparseGraph::true_indices(SiteSet& sites) {
  if (sites.is_padded() && sites.trimmed.empty()) {
    sites.trimmed = editor.tensor_names.fresh(sites.indices + "_trimmed");
    add(flow.sites[0], editor.node_names.fresh(sites.indices + "_trim"), sparse::Trim(), {sites.indices, sites.count},
        {sites.trimmed, editor.tensor_names.fresh(sites.indices + "_length")});
  }
  return sites.is_padded() ? sites.trimmed : sites.indices;
}

void SparseGraph::add_overflow_output() {
  std::string total;
  for (const SiteSet& sites : sites_) {
    if (sites.is_padded() && sites.maker.capacity < sites.maker.output_lattice().cells()) {
      const std::string& flag = sites.node->output(2);
      total = total.empty() ? flag : editor.add(flow.sites[0], "Add", {total, flag});
    }
  }
  if (total.empty()) {
    if (!how.overflow_output) {
      return;
    }
    total = add_weights("no_overflow", model::integer_array({1}, {0}, onnx::TensorProto::INT32));
  }
  onnx::ValueInfoProto& output = *model_.proto.mutable_graph()->add_output();
  output.set_name(editor.tensor_names.fresh("overflow"));
  output.set_doc_string(std::string(kOverflowOutput));
  *output.mutable_type() = model::tensor_type(onnx::TensorProto::INT32, {1});
  editor.add(flow.sites[0], model::make_node("Identity", {total}, {output.name()}));
}

/// Backwards through the user's nodes. Those that nothing reads go, since what they read may be gone.
void SparseGraph::keep_what_is_read() {
  const onnx::GraphProto& graph = model_.proto.graph();
  std::set<std::string> read;
  std::ranges::for_each(graph.output(), [&](const auto& output) { read.insert(output.name()); });
  int seen = static_cast<int>(flow.sites.size());
  const auto see_added = [&] {
    for (; seen < graph.node_size(); ++seen) {
      read.insert(graph.node(seen).input().begin(), graph.node(seen).input().end());
    }
  };
  for (auto site = flow.sites.rbegin(); site != flow.sites.rend(); ++site) {
    const auto& outputs = node(*site).output();
    for (auto name = outputs.rbegin(); name != outputs.rend(); ++name) {
      see_added();
      if (!name->empty() && read.contains(*name) && offers_.contains(*name)) {
        std::invoke(offers_.at(*name));
      }
    }
    see_added();
    const onnx::NodeProto& current = editor.node(*site);
    if (!is_removed(*site) &&
        std::ranges::any_of(current.output(), [&](const auto& name) { return read.contains(name); })) {
      std::ranges::for_each(model::reads_of(current), [&](const std::string& name) { read.insert(name); });
    } else {
      remove(*site);
    }
  }
}

/// An exporter writes down the rows that its example had.
void SparseGraph::forget_shapes() {
  const auto forget = [&](onnx::ValueInfoProto& value) {
    const bool has_rows =
        (rows_.contains(value.name()) && rows_.at(value.name()).is_whole) || sites_by_name_.contains(value.name());
    if (has_rows && model::Type(&value.type()).rank() == 2 && flow.producer(value.name())) {
      auto& rows = *value.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim(0);
      rows.clear_dim_value();
    }
  };
  std::ranges::for_each(*model_.proto.mutable_graph()->mutable_value_info(), forget);
  std::ranges::for_each(*model_.proto.mutable_graph()->mutable_output(), forget);
}

void SparseGraph::finish() {
  if (!how.is_reference) {
    add_overflow_output();
  }
  keep_what_is_read();
  forget_shapes();
  editor.finish();
}

}  // namespace plugsmith::plan
