// Makes up inputs for a plugin's node.
#pragma once

#include "host/oracle.h"
#include "model/analysis.h"

namespace plugsmith::host {

using Sample = std::vector<model::Array>;

/// A sample beyond the two usual ones, for another kernel or for values of another size.
struct Variant {
  std::string name;
  Sample inputs;
};

/// The model's own values of an input that is constant.
std::optional<model::Array> weights_of(const model::Model& model, const model::Site& site, int input);

/// For a node of unknown meaning: integers are 0. Nothing unless the model declares every input's type and rank.
std::optional<Sample> sample_declared(const model::Site& site, const model::Model& model);

/// With `full_size` it has the extents that the model declares, and even ones elsewhere; without, small and odd ones.
/// An operator of the user's always keeps the model's extents and weights, and its spec's ranges.
std::optional<Sample> sample_tuned(const model::Tuned& tuned, const model::Site& site, const model::Model& model,
                                   bool full_size);
std::vector<Variant> vary_tuned(const model::Tuned& tuned, const model::Site& site, const model::Model& model);

// In region_samples.cpp. Nothing says which shapes and values a region's operators accept, so these try likely ones
// until an oracle does. Weights are the model's own.

/// Dynamic extents are small and odd, or with `aligned`, multiples of 8.
std::optional<Sample> sample_region(const Original& original, const model::Site& site, const model::Model& model,
                                    bool aligned, Python& python);
std::vector<Variant> vary_region(const Original& original, const model::Site& site, const model::Model& model,
                                 Python& python);

}  // namespace plugsmith::host
