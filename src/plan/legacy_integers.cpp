#include "plan/legacy_integers.h"

#include "model/definitions.h"

namespace plugsmith::plan {
namespace {

using Proto = onnx::TensorProto;

/// From here on, exporters mean "without end", and so does the clamped value.
constexpr double kEndless = 0x1p62;

/// A factor by which a coordinate of a few thousand leaves int32.
constexpr double kLargeFactor = 0x1p20;

/// The largest magnitude of an int64 constant. 0 for any other input.
double magnitude_of(const model::Site& site, int input) {
  const auto values = site.input(input).type.element() == Proto::INT64 ? site.constant(input) : std::nullopt;
  double largest = 0;
  for (int64_t index = 0; values && index < values->size(); ++index) {
    largest = std::max(largest, std::abs(values->get(index) + 0.5));  // The same for both ends of int32
  }
  return largest;
}

double largest_operand(const model::Site& site) {
  double largest = 0;
  for (int input = 0; input < site.node->input_size(); ++input) {
    if (!model::is_shape_operand(*site.node, input)) {
      largest = std::max(largest, magnitude_of(site, input));
    }
  }
  return largest;
}

bool reads_wide_constant(const model::Site& site) {
  const std::string& op = site.node->op_type();
  const bool mixes_bits = op == "Add" || op == "Mul" || op == "Mod" || op.starts_with("Bitwise");
  const double largest = largest_operand(site);
  const bool is_endless = largest >= kEndless && (!mixes_bits || site.output(0).is_static);
  return largest > 0x1p31 && !is_endless && model::subgraphs_of(*site.node).empty();
}

/// Whether its result is no larger than a small constant.
bool folds_into_int32(const model::Site& site) {
  const auto is_small = [&](int input) {
    const auto values = site.constant(input);
    return values && magnitude_of(site, input) < 0x1p31 && (values->size() == 0 || values->get(0) >= 0);
  };
  if (model::is_standard(*site.node, "BitwiseAnd")) {
    return is_small(0) || is_small(1);
  }
  return model::is_standard(*site.node, "Mod") && magnitude_of(site, 1) <= 0x1p31 + 1;
}

/// The node, and all that read what may be as large as its result.
std::set<size_t> followers_of(const model::Scope& scope, size_t source) {
  std::set<size_t> sites = {source};
  for (std::vector<size_t> pending = {source}; !pending.empty();) {
    const model::Site& site = scope.site(pending.back());
    pending.pop_back();
    for (const std::string& name : site.node->output()) {
      if (scope.find(name).type.element() != Proto::INT64 || folds_into_int32(site)) {
        continue;
      }
      for (const size_t reader : scope.readers(name)) {
        if (!model::reads_only_shape(*scope.site(reader).node) && sites.insert(reader).second) {
          pending.push_back(reader);
        }
      }
    }
  }
  return sites;
}

}  // namespace

std::set<size_t> sites_beyond_int32(const model::Graph& graph) {
  std::set<size_t> sites;
  for (const model::Scope& scope : graph.scopes()) {
    for (const size_t index : scope.sites) {
      const model::Site& site = scope.site(index);
      const bool is_certain = reads_wide_constant(site);
      const bool is_likely = model::is_standard(*site.node, "Mul") && largest_operand(site) >= kLargeFactor;
      if (sites.contains(index) || scope.makes_shape(index) || !(is_certain || is_likely)) {
        continue;
      }
      std::set<size_t> followers = followers_of(scope, index);
      // A large product that is never folded back is an offset or a key, which has to fit anyway.
      if (is_certain || std::ranges::any_of(followers, [&](size_t one) { return folds_into_int32(scope.site(one)); })) {
        sites.merge(followers);
      }
    }
  }
  return sites;
}

}  // namespace plugsmith::plan
