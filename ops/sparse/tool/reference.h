// What the sparse plugins compute, by ordered containers and double precision. Only the rows in use are given.
#pragma once

#include "model/array.h"
#include "sparse/op.h"

namespace plugsmith::sparse {

using Arrays = std::vector<model::Array>;

/// How many of `rows` a count says are in use.
int64_t counted(const model::Array& count, int64_t rows);

Arrays reference_of(const LookUp& op, const Arrays& inputs);
Arrays reference_of(const Resample& op, const Arrays& inputs);
Arrays reference_of(const Conv& op, const Arrays& inputs);
Arrays reference_of(const MaxPool& op, const Arrays& inputs);
Arrays reference_of(const Densify& op, const Arrays& inputs);
Arrays reference_of(const Trim& op, const Arrays& inputs);

/// From [outputs, taps..., inputs] to the layout of packing.h.
model::Array pack(const model::Array& weights);

}  // namespace plugsmith::sparse
