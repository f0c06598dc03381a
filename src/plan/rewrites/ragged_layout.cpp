// The operators that make or rearrange ragged tensors. They only map indices.
#include <numeric>

#include "plan/rewrites/ragged.h"

namespace plugsmith::plan {
namespace {

using Result = std::optional<Ragged>;
using Extents = std::vector<Extent>;

/// The integers of a 1-D input.
std::optional<Extents> entries_of(const model::Site& site, int input, RaggedBody& body) {
  const model::Extents count = site.input(input).type.extents();
  if (count.size() != 1 || count[0] < 0 || count[0] > 2 * kMaxRank) {
    return std::nullopt;
  }
  Extents entries;
  for (int64_t index = 0; index < count[0]; ++index) {
    entries.push_back(body.entry(site, input, index));
  }
  return entries;
}

Result fill(const model::Site& site, RaggedBody& body) {
  const onnx::AttributeProto* given = model::find_attribute(*site.node, "value");
  Value value = given != nullptr ? reshape(body.writer.constant(given->t()), std::vector<int64_t>())
                                 : body.writer.scalar(0, Proto::FLOAT);
  const std::optional<Extents> extents = entries_of(site, 0, body);
  return extents ? Result({value.element, *extents, [=](const Values& /*indices*/) { return value; }}) : std::nullopt;
}

Result count_up(const model::Site& site, RaggedBody& body) {
  const auto scalar = [&](int input) { return reshape(input_of(body.writer, site, input), std::vector<int64_t>()); };
  const Value start = scalar(0);
  const Value step = scalar(2);
  const Value span = scalar(1) - start;
  const Value steps =
      model::is_float(start.element) ? unary("Ceil", span / step) : (span + step - unary("Sign", step)) / step;
  const Extent count{maximum(cast(steps, Proto::INT64), body.writer.integer(0)), true};
  return Ragged{
      start.element, {count}, [=](const Values& indices) { return start + cast(indices[0], start.element) * step; }};
}

Result spread(const model::Site& site, RaggedBody& body) {
  const Ragged x = body.input(site, 0);
  std::optional<Extents> extents = entries_of(site, 1, body);
  if (!extents) {
    return std::nullopt;
  }
  while (extents->size() < x.extents.size()) {
    extents->insert(extents->begin(), body.fixed(1));
  }
  std::transform(x.extents.rbegin(), x.extents.rend(), extents->rbegin(), extents->rbegin(), broadcast);
  return Ragged{x.element, *extents, [=](const Values& indices) { return broadcast_at(x, *extents, indices); }};
}

Result cut(const model::Site& site, RaggedBody& body) {
  const Ragged x = body.input(site, 0);
  const std::optional<Extents> starts = entries_of(site, 1, body);
  const std::optional<Extents> ends = entries_of(site, 2, body);
  std::vector<int64_t> axes = axes_of(site, 3, std::ssize(x.extents));
  const auto steps = site.known(4);
  if (!starts || !ends || ends->size() != starts->size() || (model::has_input(*site.node, 4) && !steps)) {
    return std::nullopt;
  }
  if (axes.empty()) {
    axes.resize(starts->size());
    std::iota(axes.begin(), axes.end(), 0);
  }
  Ragged result = x;
  for (size_t index = 0; index < starts->size(); ++index) {
    const int64_t axis = axes.at(index);
    const auto step = static_cast<double>(steps ? steps->integers().at(index) : 1);
    const Extent whole = result.extents.at(axis);
    if ((*starts)[index].known == 0 && (*ends)[index].known >= INT32_MAX && step == 1) {
      continue;
    }
    const auto position = [&](const Value& given, double lowest) {
      const Value counted = where(less(given, given.like(0)), given + whole.value, given);
      return clamp(counted, given.like(lowest), whole.value - (step < 0 ? 1 : 0));
    };
    const Value start = position((*starts)[index].value, 0);
    const Value span = position((*ends)[index].value, step < 0 ? -1 : 0) - start;
    const Value count = maximum((span + (step < 0 ? step + 1 : step - 1)) / step, span.like(0));
    result.extents[axis] = {
        count, whole.varies || (*starts)[index].varies || (*ends)[index].varies, {}, bound_of(whole)};
    result.at = [=, at = result.at](Values indices) {
      indices[axis] = start + indices[axis] * step;
      return at(indices);
    };
  }
  return result;
}

Result join(const model::Site& site, RaggedBody& body) {
  Ragged result = body.input(site, 0);
  const int64_t axis = counted_axis(site, model::int_attribute(*site.node, "axis", 0), std::ssize(result.extents));
  for (int input = 1; input < site.node->input_size(); ++input) {
    const Ragged part = body.input(site, input);
    const Extent edge = result.extents[axis];
    const Extent& length = part.extents.at(axis);
    for (size_t other = 0; other < result.extents.size(); ++other) {  // They are equal, so one that is fixed holds.
      result.extents[other] = result.extents[other].varies ? part.extents.at(other) : result.extents[other];
    }
    result.extents[axis] = {edge.value + length.value,
                            edge.varies || length.varies,
                            {},
                            bound_of(edge) && bound_of(length) ? bound_of(edge) + bound_of(length) : Value()};
    if (edge.known || length.known) {
      const Extent& other = edge.known ? length : edge;
      result.extents[axis].grown_from = other.grown_from;
      result.extents[axis].growth = other.growth + (edge.known ? *edge.known : *length.known);
    }
    result.at = [=, at = result.at](const Values& indices) {
      Values shifted = indices;
      shifted[axis] = indices[axis] - edge.value;
      return where(less(indices[axis], edge.value), at(indices), part.at(shifted));
    };
  }
  return result;
}

Result pad(const model::Site& site, RaggedBody& body) {
  const Ragged x = body.input(site, 0);
  const std::optional<Extents> pads = entries_of(site, 1, body);
  if (!pads || pads->size() != 2 * x.extents.size() || model::has_input(*site.node, 3) ||
      model::string_attribute(*site.node, "mode", "constant") != "constant") {
    return std::nullopt;
  }
  const Value value = model::has_input(*site.node, 2) ? reshape(input_of(body.writer, site, 2), std::vector<int64_t>())
                                                      : body.writer.scalar(0, x.element);
  Extents extents;
  for (size_t axis = 0; axis < x.extents.size(); ++axis) {
    const Extent& before = (*pads)[axis];
    const Extent& after = (*pads)[axis + x.extents.size()];
    extents.push_back(
        {x.extents[axis].value + before.value + after.value, x.extents[axis].varies || before.varies || after.varies});
  }
  return Ragged{x.element, extents, [=](Values indices) {
                  Value is_inside;
                  for (size_t axis = 0; axis < indices.size(); ++axis) {
                    const Value index = indices[axis] = indices[axis] - (*pads)[axis].value;
                    is_inside = both(is_inside, both(less(index.like(-1), index), less(index, x.extents[axis].value)));
                  }
                  return where(is_inside, x.at(indices), value);
                }};
}

Result pick(const model::Site& site, RaggedBody& body) {
  const Ragged x = body.input(site, 0);
  const Ragged positions = body.input(site, 1);
  const int64_t axis = counted_axis(site, model::int_attribute(*site.node, "axis", 0), std::ssize(x.extents));
  Extents extents = x.extents;
  extents.insert(extents.erase(extents.begin() + axis), positions.extents.begin(), positions.extents.end());
  return Ragged{x.element, extents, [=](Values indices) {
                  const auto first = indices.begin() + axis;
                  const auto end = first + std::ssize(positions.extents);
                  const Value given = cast(positions.at({first, end}), Proto::INT64);
                  indices.insert(indices.erase(first, end),
                                 where(less(given, given.like(0)), given + x.extents[axis].value, given));
                  return x.at(indices);
                }};
}

/// `sources` has for each axis of the result that of `x`, or -1 for a new one. The others are read at 0.
Ragged with_axes(const Ragged& x, const std::vector<int64_t>& sources, RaggedBody& body) {
  Extents extents;
  for (const int64_t source : sources) {
    extents.push_back(source < 0 ? body.fixed(1) : x.extents.at(source));
  }
  return {x.element, extents, [=, zero = body.writer.integer(0)](const Values& indices) {
            Values own(x.extents.size(), zero);
            for (size_t axis = 0; axis < sources.size(); ++axis) {
              if (sources[axis] >= 0) {
                own[sources[axis]] = indices[axis];
              }
            }
            return x.at(own);
          }};
}

Result reorder(const model::Site& site, RaggedBody& body) {
  const Ragged x = body.input(site, 0);
  const int64_t rank = std::ssize(x.extents);
  std::vector<int64_t> sources(rank);
  std::iota(sources.begin(), sources.end(), 0);
  if (site.node->op_type() == "Transpose") {
    const std::vector<int64_t> order = model::ints_attribute(*site.node, "perm");
    return with_axes(x, order.empty() ? std::vector(sources.rbegin(), sources.rend()) : order, body);
  }
  const bool inserts = site.node->op_type() == "Unsqueeze";
  std::vector<int64_t> axes = axes_of(site, 1, inserts ? site.output(0).type.rank().value_or(0) : rank);
  std::ranges::sort(axes);
  for (const int64_t axis : axes) {
    if (inserts) {
      sources.insert(sources.begin() + std::min(axis, std::ssize(sources)), -1);
    } else {
      std::erase(sources, axis);
    }
  }
  return axes.empty() ? std::nullopt : Result(with_axes(x, sources, body));
}

Ragged in_row_major_order(const Ragged& x, const Extents& extents, const Value& one) {
  return Ragged{x.element, extents, [=](const Values& indices) {
                  Value offset = one.like(0);
                  for (size_t axis = 0; axis < indices.size(); ++axis) {
                    offset = offset * extents[axis].value + indices[axis];
                  }
                  Values own(x.extents.size());
                  for (size_t axis = own.size(); axis-- > 0;) {
                    const Value length = maximum(x.extents[axis].value, one);
                    own[axis] = offset - offset / length * length;
                    offset = offset / length;
                  }
                  return x.at(own);
                }};
}

/// In a Reshape, an extent of 0 stands for the input's.
Extent or_inputs(const Extent& given, const Extent& own) {
  if (given.known == 0) {
    return own;
  }
  return {where(equal(given.value, given.value.like(0)), own.value, given.value),
          given.varies || own.varies,
          {},
          bound_of(given) && bound_of(own) ? maximum(bound_of(given), bound_of(own)) : Value()};
}

Result reshape_to(const model::Site& site, RaggedBody& body) {
  const Ragged x = body.input(site, 0);
  std::optional<Extents> extents = entries_of(site, 1, body);
  if (!extents) {
    return std::nullopt;
  }
  const Value one = body.writer.integer(1);
  Extent rest{one};
  Value most = one;  // A bound of the rest
  for (const Extent& extent : x.extents) {
    rest = {rest.value * extent.value, rest.varies || extent.varies};
    most = most && bound_of(extent) ? most * bound_of(extent) : Value();
  }
  for (size_t axis = 0; axis < extents->size(); ++axis) {
    Extent& extent = (*extents)[axis];
    if (model::int_attribute(*site.node, "allowzero", 0) == 0 && axis < x.extents.size() &&
        extent.known.value_or(0) == 0) {
      extent = or_inputs(extent, x.extents[axis]);
    }
    rest = {rest.value / maximum(extent.value, one), rest.varies || extent.varies};
    most = most && extent.known > 1 ? most / extent.value : most;
  }
  const bool names_rest = std::ranges::count(*extents, -1, &Extent::known) > 0;
  for (Extent& extent : *extents) {
    if (names_rest ? extent.known == -1 : !extent.known) {
      extent = {where(less(extent.value, one.like(0)), rest.value, extent.value),
                extent.varies || rest.varies,
                {},
                extent.known == -1 ? most : extent.bound};
    }
  }
  return in_row_major_order(x, *extents, one);
}

}  // namespace

std::optional<Ragged> rearrange_ragged(const model::Site& site, RaggedBody& body) {
  static const std::map<std::string, Result (*)(const model::Site&, RaggedBody&)> rules = {
      {"Concat", join},     {"ConstantOfShape", fill}, {"Expand", spread},      {"Gather", pick},
      {"Pad", pad},         {"Range", count_up},       {"Reshape", reshape_to}, {"Slice", cut},
      {"Squeeze", reorder}, {"Transpose", reorder},    {"Unsqueeze", reorder}};
  const auto rule = rules.find(site.node->op_type());
  return rule != rules.end() ? rule->second(site, body) : std::nullopt;
}

}  // namespace plugsmith::plan
