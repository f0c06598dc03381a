#include "sparse/tool/network.h"

#include "model/external.h"
#include "model/weights.h"
#include "operator/tuned.h"

namespace plugsmith::sparse::rewriting {

std::optional<size_t> Network::fusible_reader(const std::string& name) const {
  const std::vector<size_t>& readers = scope.readers(name);
  if (how.is_reference || readers.size() != 1 || scope.is_output(name) || is_removed(readers[0])) {
    return std::nullopt;
  }
  return readers[0];
}

std::optional<model::Array> Network::values_of(const std::string& name) const {
  const auto tensor = graph.constant(scope.sites[0], name);
  if (!tensor || model::size_of(model::element_of(*tensor)) == 0) {
    return std::nullopt;
  }
  if (model::is_external(*tensor) && !how.reads_external_data) {
    return model::Array::zeros(model::element_of(*tensor), model::extents_of(*tensor));
  }
  return model::read_tensor(*tensor, graph.model().path);
}

std::string Network::add_weights(const std::string& stem, const model::Array& values) {
  std::string name = graph.tensor_names.fresh(stem);
  graph.add_initializer(graph.edit_scope(0), name, model::tensor_of(values));
  return name;
}

void Network::remove(size_t site) {
  removed_.insert(site);
  graph.remove(site);
}

SiteSet* Network::find_sites(const std::string& indices) const {
  const auto found = sites_by_name_.find(indices);
  return found != sites_by_name_.end() ? found->second : nullptr;
}

SiteSet& Network::sites_of(const std::string& indices) {
  if (SiteSet* sites = find_sites(indices)) {
    return *sites;
  }
  if (all_rows_.empty()) {
    all_rows_ = add_weights("all_rows", model::integer_array({1}, {INT32_MAX}, onnx::TensorProto::INT32));
  }
  const model::Element element = scope.find(indices).type.element();
  std::string own = indices;
  if (element != onnx::TensorProto::INT32 && element != onnx::TensorProto::UNDEFINED) {
    own = graph.add_cast(scope.sites[0], indices, onnx::TensorProto::INT32);
  }
  return *(sites_by_name_[indices] = &sites_.emplace_back(SiteSet{own, all_rows_, {}}));
}

void Network::name_sites(const std::string& name, SiteSet& sites) {
  sites_by_name_[name] = &sites;
  offer(name,
        [=, this, &sites] { graph.add(scope.sites[0], model::make_node("Identity", {true_indices(sites)}, {name})); });
}

std::string Network::map_name(size_t site) {
  const std::string label = model::label_of(node(site));
  return role_of(node(site)) == Role::kPairs ? label : graph.node_names.fresh(label + "_map");
}

SiteMap Network::resample(size_t site, SiteSet& from, const Geometry& geometry) {
  const std::string name = map_name(site);
  std::vector<std::string> outputs;
  for (const char* suffix : {"_indices", "_count", "_overflow", "_rows"}) {
    outputs.push_back(graph.tensor_names.fresh(name + suffix));
  }
  const int32_t capacity = how.capacity > 0 ? how.capacity : geometry.capacity;
  SiteSet& to = sites_.emplace_back(SiteSet{outputs[0],
                                            outputs[1],
                                            geometry.map.output_shape,
                                            geometry.map.batch_size,
                                            &from,
                                            {geometry.map, capacity, {}, {}}});
  to.site = site;
  to.node = &add(site, name, to.maker, {from.indices, from.count}, outputs);
  return {outputs[3], &from, &to, geometry.map.taps()};
}

std::string Network::look_up(size_t site, SiteSet& from, SiteSet& to, const MapOperator& map) {
  const std::string name = map_name(site);
  std::string output = graph.tensor_names.fresh(name + "_rows");
  if (&from == &to && to.is_padded() && !to.maker.has_inner() && to.grid == map.input_shape &&
      to.batch == map.batch_size) {
    to.maker.inner_size = map.window.size;
    to.maker.inner_dilation = map.window.dilation;
    to.node->clear_attribute();
    op::write_attributes(to.maker.attributes(), *to.node);
    to.node->add_output(output);
  } else {
    add(site, name, LookUp{map}, {from.indices, from.count, to.indices, to.count}, {output});
  }
  return output;
}

SiteMap Network::map_for(size_t site, SiteSet& from, const Geometry& geometry) {
  MapOperator map = geometry.map;
  if (geometry.kind == Geometry::kInverse) {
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
  SiteSet& to = geometry.kind == Geometry::kInverse ? *from.parent : from;
  return maps_[{&from, key}] = geometry.kind == Geometry::kResampling
                                   ? resample(site, from, geometry)
                                   : SiteMap{look_up(site, from, to, map), &from, &to, map.taps()};
}

const Rows* Network::find_rows(const std::string& name) const {
  const auto found = rows_.find(name);
  return found != rows_.end() ? &found->second : nullptr;
}

std::string Network::current_name(const std::string& name) const {
  return rows_.contains(name) ? rows_.at(name).name : name;
}

void Network::note_rows(const std::string& name, SiteSet& sites, bool is_whole) {
  rows_.try_emplace(name, Rows{name, &sites, is_whole});
}

std::string Network::define_rows(const std::string& name, SiteSet& sites) {
  std::string own = sites.is_padded() ? graph.tensor_names.fresh(name + "_padded") : name;
  rows_.insert_or_assign(name, Rows{own, &sites, true});
  if (own != name) {
    offer(name, [=, this, &sites] {
      add(scope.producer(name).value_or(sites.site), graph.node_names.fresh(name + "_trim"), Trim{{}, true},
          {own, sites.count, true_indices(sites)}, {name});
    });
  }
  return own;
}

const std::string& Network::true_indices(SiteSet& sites) {
  if (sites.is_padded() && sites.trimmed.empty()) {
    sites.trimmed = graph.tensor_names.fresh(sites.indices + "_trimmed");
    add(sites.site, graph.node_names.fresh(sites.indices + "_trim"), Trim(), {sites.indices, sites.count},
        {sites.trimmed, graph.tensor_names.fresh(sites.indices + "_length")});
  }
  return sites.is_padded() ? sites.trimmed : sites.indices;
}

void Network::add_overflow_output() {
  std::string total;
  for (const SiteSet& sites : sites_) {
    if (sites.is_padded() && sites.maker.capacity < sites.maker.output_lattice().cells()) {
      const std::string& flag = sites.node->output(2);
      total = total.empty() ? flag : graph.add(scope.sites[0], "Add", {total, flag});
    }
  }
  if (total.empty()) {
    if (!how.overflow_output) {
      return;
    }
    total = add_weights("no_overflow", model::integer_array({1}, {0}, onnx::TensorProto::INT32));
  }
  onnx::ValueInfoProto& output = *graph.model().proto.mutable_graph()->add_output();
  output.set_name(graph.tensor_names.fresh("overflow"));
  output.set_doc_string(std::string(op::kOverflowOutput));
  *output.mutable_type() = model::tensor_type(onnx::TensorProto::INT32, {1});
  graph.add(scope.sites[0], model::make_node("Identity", {total}, {output.name()}));
}

/// Goes backwards through the user's nodes. Those that nothing reads go, since what they read may be gone.
void Network::keep_what_is_read() {
  const onnx::GraphProto& proto = graph.model().proto.graph();
  std::set<std::string> read;
  for (const onnx::ValueInfoProto& output : proto.output()) {
    read.insert(output.name());
  }
  int seen = static_cast<int>(scope.sites.size());
  const auto see_added = [&] {
    for (; seen < proto.node_size(); ++seen) {
      read.insert(proto.node(seen).input().begin(), proto.node(seen).input().end());
    }
  };
  for (auto site = scope.sites.rbegin(); site != scope.sites.rend(); ++site) {
    const auto& outputs = node(*site).output();
    for (auto name = outputs.rbegin(); name != outputs.rend(); ++name) {
      see_added();
      if (!name->empty() && read.contains(*name) && offers_.contains(*name)) {
        std::invoke(offers_.at(*name));
      }
    }
    see_added();
    const onnx::NodeProto& current = graph.node(*site);
    if (!is_removed(*site) &&
        std::ranges::any_of(current.output(), [&](const auto& name) { return read.contains(name); })) {
      std::ranges::copy(model::reads_of(current), std::inserter(read, read.end()));
    } else {
      remove(*site);
    }
  }
}

/// An exporter writes down the rows that its example had.
void Network::forget_rows_of_outputs() {
  for (onnx::ValueInfoProto& output : *graph.model().proto.mutable_graph()->mutable_output()) {
    const std::string& name = output.name();
    const bool has_rows = (rows_.contains(name) && rows_.at(name).is_whole) || sites_by_name_.contains(name);
    if (has_rows && model::Type(&output.type()).rank() == 2 && scope.producer(name)) {
      output.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim(0)->clear_dim_value();
    }
  }
}

void Network::finish() {
  if (!how.is_reference) {
    add_overflow_output();
  }
  keep_what_is_read();
  forget_rows_of_outputs();
  graph.commit();
}

}  // namespace plugsmith::sparse::rewriting
