// `extract`, as functions.
#pragma once

#include "pipeline/options.h"
#include "spec/extract.h"

namespace plugsmith::pipeline {

using NodeTest = std::function<bool(const model::Site&)>;

/// Picks the nodes that nothing implements and that a spec could, and warns of the other unresolved ones.
NodeTest nodes_that_need_specs(const fs::path& model, const Options& options);

/// A spec for each operator that has a node which is `wanted`, as `print` writes it. The model must have each of the
/// `named` operators.
std::vector<std::string> extract(const fs::path& model, const std::set<std::string>& named, const NodeTest& wanted,
                                 const std::function<std::string(const spec::Uses&)>& print = spec::extract_spec);

}  // namespace plugsmith::pipeline
