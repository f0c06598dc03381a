#include "plan/rewrites/ragged.h"

#include "base/text.h"

namespace plugsmith::plan {

Value RaggedBody::dense(const Ragged& tensor, std::optional<double> fill) {
  Values lengths;
  for (const Extent& extent : tensor.extents) {
    lengths.push_back(extent.varies ? capacity(extent) : extent.value);
  }
  return evaluate(writer, tensor, lengths, fill);
}

Ragged view_of(const Value& stored, std::vector<Extent> extents) {
  const auto rank = std::ssize(extents);
  return {stored.element, std::move(extents), [=](const Values& indices) {
            Value offset;
            for (int64_t axis = 0; axis < rank; ++axis) {
              const Value length = length_of(stored, axis);
              const Value index = clamp(indices[axis], length.like(0), length - 1);
              offset = offset ? offset * length + index : index;
            }
            if (!offset) {
              return stored;
            }
            const Value spare = unsqueeze(stored.like(0), {0});  // Even an empty tensor then has an element to read.
            const Value flat = concat({reshape(stored, {-1}), spare}, 0);
            return gather(flat, minimum(offset, size_of(stored)));
          }};
}

Value evaluate(Writer& writer, const Ragged& tensor, const Values& lengths, std::optional<double> fill) {
  Values indices;
  Values shape;
  Value is_inside;
  for (int64_t axis = 0; axis < std::ssize(lengths); ++axis) {
    std::vector<int64_t> others;
    for (int64_t other = 0; other < std::ssize(lengths); ++other) {
      if (other != axis) {
        others.push_back(other);
      }
    }
    const Value length = writer.tensor(lengths[axis].name, Proto::INT64);
    indices.push_back(unsqueeze(range(length), others));
    shape.push_back(unsqueeze(length, {0}));
    if (fill && tensor.extents[axis].varies) {
      is_inside = both(is_inside, less(indices.back(), tensor.extents[axis].value));
    }
  }
  const Value elements = tensor.at(indices);
  const Value filled = is_inside ? where(is_inside, elements, elements.like(*fill)) : elements;
  return shape.empty() ? filled : expand(filled, concat(shape, 0));
}

Ragged apply_to_ragged(const model::Site& site, RaggedBody& body) {
  const auto extra_outputs =
      std::ranges::count_if(site.node->output(), [](const auto& name) { return !name.empty(); }) - 1;
  std::optional<Ragged> result;
  if (model::is_standard(site.node->domain()) && extra_outputs == 0) {
    result = rearrange_ragged(site, body);
    result = result ? result : select_from_ragged(site, body);
    result = result ? result : compute_on_ragged(site, body);
  }
  if (!result) {
    throw Error(
        "{} takes or gives a shape that changes between iterations; give it a fixed one, or the loop a constant trip "
        "count",
        model::place_of(*site.node));
  }
  const model::Extents inferred = site.output(0).type.extents();
  for (size_t axis = 0; axis < inferred.size() && inferred.size() == result->extents.size(); ++axis) {
    if (inferred[axis] >= 0) {
      result->extents[axis] = body.fixed(inferred[axis]);
    }
  }
  // Several readers ask for the same elements.
  result->at = [at = std::move(result->at),
                known = std::make_shared<std::map<std::vector<std::string>, Value>>()](const Values& indices) {
    std::vector<std::string> names;
    std::ranges::transform(indices, std::back_inserter(names), &Value::name);
    return known->contains(names) ? known->at(names) : ((*known)[names] = at(indices));
  };
  return *result;
}

int64_t counted_axis(const model::Site& site, int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) {
    throw Error("{} has no axis {}; check the export", model::place_of(*site.node), axis);
  }
  return axis < 0 ? axis + rank : axis;
}

std::vector<int64_t> axes_of(const model::Site& site, int input, int64_t rank) {
  if (model::has_input(*site.node, input) && !site.known(input)) {
    throw Error("{} needs constant axes inside the loop", model::place_of(*site.node));
  }
  std::vector<int64_t> axes =
      site.known(input) ? site.known(input)->integers() : model::ints_attribute(*site.node, "axes");
  for (int64_t& axis : axes) {
    axis = counted_axis(site, axis, rank);
  }
  return axes;
}

Extent broadcast(const Extent& a, const Extent& b) {
  if (a.known == 1 || b.known > 1 || a.value.name == b.value.name) {
    return b;
  }
  if (b.known == 1 || a.known > 1) {
    return a;
  }
  return {where(equal(a.value, a.value.like(1)), b.value, a.value),
          a.varies || b.varies,
          {},
          bound_of(a) && bound_of(b) ? maximum(bound_of(a), bound_of(b)) : Value()};
}

Value broadcast_at(const Ragged& tensor, const std::vector<Extent>& result, const Values& indices) {
  Values own;
  for (size_t axis = 0, first = result.size() - tensor.extents.size(); axis < tensor.extents.size(); ++axis) {
    const Extent& extent = tensor.extents[axis];
    const Value& index = indices[first + axis];
    if (extent.known == 1) {
      own.push_back(index.like(0));
    } else {
      own.push_back(extent.value.name == result[first + axis].value.name ? index : minimum(index, extent.value - 1));
    }
  }
  return tensor.at(own);
}

}  // namespace plugsmith::plan
