// What the tool side of every tuned operator needs: reading spellings, inventing inputs, and writing definitions.
#pragma once

#include <onnx/onnx_pb.h>

#include <random>
#include <string>
#include <vector>

#include "operator/tuned.h"
#include "plugsmith/dim.h"
#include "plugsmith/status.h"

namespace plugsmith::op {

/// An attribute that a vendor's spelling does not have may change its meaning, so it is an Error. TensorRT's own
/// `plugin_version` and `plugin_namespace` are always known.
void check_attribute_names(const onnx::NodeProto& node, const std::vector<std::string>& known);

/// An Error unless the first `inputs` and `outputs` are named, and at most the optional ones follow them. A node that
/// plugsmith wrote may have more outputs.
void check_arity(const onnx::NodeProto& node, int inputs, int outputs, int optional_inputs = 0,
                 int optional_outputs = 0);

/// An Error if the status, which judges the node's attributes, is one.
void check_status(const onnx::NodeProto& node, const Status& status);

/// The same where no node is at hand.
void check_status(const Status& status);

// A value outside its range is an Error. A choice is a string, given as its place in `names`, whose first is the
// default.
int32_t int32_attribute(const onnx::NodeProto& node, const std::string& name, int32_t fallback);
bool flag_attribute(const onnx::NodeProto& node, const std::string& name, bool fallback);
int choice_attribute(const onnx::NodeProto& node, const std::string& name, const std::vector<std::string>& names);

/// The extent of `axis` if that is known, and else `fallback`.
int64_t known_extent_or(const Type& type, int axis, int64_t fallback);

/// The type, with the extent that `source` has at `source_axis` at its own `axis`, if that is known by number or name.
onnx::TypeProto with_extent_of(onnx::TypeProto type, int axis, const Type& source, int source_axis);

/// Uniform in [-reach, reach], of the type's element if that is a float. One value in eight is a multiple of reach/5,
/// which finds edges and ties.
Array random_array(const Type& type, const Extents& extents, double reach, std::mt19937& random);

/// Of the type's element if that is int32 or int64, and else of the `usual` one.
Array index_array(const Type& type, const Extents& extents, const std::vector<int64_t>& values,
                  Element usual = onnx::TensorProto::INT32);

/// Whether a value is NaN, or at least `limit` from 0.
bool has_value_beyond(const Array& array, double limit);

/// Runtimes convert positions to int, each with its own answer to those that do not fit, and to NaN.
bool has_wild_positions(const Array& coordinates, double texels_per_unit);

/// For an operator's shape rule. Extents beyond kMaxRank are left out.
Shape shape_of(const Extents& extents);

std::vector<double> values_of(const Array& array);
Array array_of(const Extents& extents, const std::vector<double>& values);

/// From ONNX's text syntax. A `head` is "(X, grid) => (Y)".
onnx::FunctionProto parse_function(int opset, const std::string& head, const std::string& body);

}  // namespace plugsmith::op
