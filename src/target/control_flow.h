// What TensorRT needs of If and Loop, and of the values that it takes for shapes.
#pragma once

#include "model/graph.h"

namespace plugsmith::target {

bool branches_differ_in_rank(const model::Site& choice);

/// Whether an extent differs for some shapes of the model's inputs, as far as that can be told.
bool branches_differ_in_shape(const model::Site& choice);
bool branches_differ_in_dynamic_shape(const model::Site& choice);

bool is_dynamic_inner_choice(const model::Site& choice);

/// Whether the node's first input has no fixed shape, in a branch that its If never takes. TensorRT parses that too.
bool may_be_dynamic_in_dead_branch(const model::Site& site);

/// Exporters write the largest count for none.
bool has_trip_count(const model::Site& loop);

/// Whether the Loop's condition is absent, or true throughout.
bool runs_to_its_count(const model::Site& loop);

/// TensorRT makes a Loop's scan outputs as long as its trip count, however many iterations there were.
bool pads_scan_outputs(const model::Site& loop);
bool lacks_length_of_scan_outputs(const model::Site& loop);

/// The metadata of a Loop whose scan outputs are cut to the iterations that ran, by nodes after it.
constexpr std::string_view kTrimmedKey = "plugsmith.trimmed";

/// TensorRT gives a body its condition only if the Loop has one, and its iteration only if that has a trip count.
bool reads_absent_condition(const model::Site& loop);
bool reads_absent_iteration(const model::Site& loop);

/// Whether it is a loop in a branch, whose body reads a computed tensor from around it.
bool captures_in_branch(const model::Site& loop);

/// Whether it is a Reshape that changes nothing, between a loop's output and one of the model's.
bool only_renames_loop_output(const model::Site& reshape);

/// Whether a branch's output gets an extent from this node, which broadcasts two that the model's inputs name.
bool broadcasts_in_branch(const model::Site& site);

/// The inputs whose values TensorRT needs in order to know the shapes of the node's outputs.
std::vector<int> shape_operands(const onnx::NodeProto& node);

/// Whether one of those changes from one iteration of a loop to the next.
bool has_varying_shape(const model::Site& site);

/// Whether TensorRT would compute this operand on the host, from an input of the model that can be no shape tensor.
bool follows_from_data_input(const model::Site& site, int operand);
bool is_sized_by_data_input(const model::Site& site);

}  // namespace plugsmith::target
