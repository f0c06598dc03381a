// The operators that choose elements by their values, or by tensors of indices.
#include "plan/rewrites/ragged.h"

namespace plugsmith::plan {
namespace {

using Result = std::optional<Ragged>;

/// The positions of the elements that are not 0, in a vector that is as long as all elements.
Ragged positions_of_true(const Value& flags, RaggedBody& body) {
  const Value total = size_of(flags);
  const Value is_set = reshape(cast(flags, Proto::BOOL), {-1});
  const Value ones = cast(is_set, Proto::INT32);
  const Value ranks = cast(body.writer.op("CumSum", {ones, total.like(0)}), Proto::INT64);
  const Value slots = where(is_set, ranks - 1, total + range(total));  // The others go behind them all.
  const Value room = expand(total.like(0), unsqueeze(total * 2, {0}));
  const Extent count{cast(reduce("ReduceSum", ones, {0}, false), Proto::INT64), true, {}, total};
  return view_of(body.writer.op("ScatterElements", {room, slots, range(total)}), {count});
}

Result find_nonzero(const model::Site& site, RaggedBody& body) {
  const Ragged x = body.input(site, 0);
  const Value flags = body.dense(x, 0);
  const Ragged offsets = positions_of_true(flags, body);
  const int64_t rank = std::ssize(x.extents);
  return Ragged{Proto::INT64, {body.fixed(rank), offsets.extents[0]}, [=](const Values& indices) {
                  Value offset = offsets.at({indices[1]});
                  Value result = offset.like(0);
                  for (int64_t axis = rank; axis-- > 0;) {
                    const Value length = maximum(length_of(flags, axis), offset.like(1));
                    result = where(equal(indices[0], offset.writer->integer(axis)), offset - offset / length * length,
                                   result);
                    offset = offset / length;
                  }
                  return result;
                }};
}

Result compress(const model::Site& site, RaggedBody& body) {
  Ragged x = body.input(site, 0);
  if (model::find_attribute(*site.node, "axis") == nullptr && x.extents.size() != 1) {
    return std::nullopt;
  }
  const int64_t axis = counted_axis(site, model::int_attribute(*site.node, "axis", 0), std::ssize(x.extents));
  const Ragged positions = positions_of_true(body.dense(body.input(site, 1), 0), body);
  x.extents[axis] = positions.extents[0];
  x.at = [=, at = x.at](Values indices) {
    indices[axis] = positions.at({indices[axis]});
    return at(indices);
  };
  return x;
}

Value from_front(const Value& given, const Value& length) {
  const Value index = cast(given, Proto::INT64);
  return where(less(index, index.like(0)), index + length, index);
}

/// The leading indices into `data` that the tuple at `at` names.
Values tuple_at(const Ragged& tuples, const Values& at, const Ragged& data, Writer& writer) {
  Values indices;
  for (int64_t axis = 0; axis < tuples.extents.back().known; ++axis) {
    Values own = at;
    own.push_back(writer.integer(axis));
    indices.push_back(from_front(tuples.at(own), data.extents.at(axis).value));
  }
  return indices;
}

Result gather_tuples(const model::Site& site, RaggedBody& body) {
  const Ragged data = body.input(site, 0);
  const Ragged tuples = body.input(site, 1);
  if (model::int_attribute(*site.node, "batch_dims", 0) != 0 || tuples.extents.empty() ||
      !tuples.extents.back().known) {
    return std::nullopt;
  }
  const int64_t outer = std::ssize(tuples.extents) - 1;
  std::vector<Extent> extents(tuples.extents.begin(), tuples.extents.end() - 1);
  extents.insert(extents.end(), data.extents.begin() + *tuples.extents.back().known, data.extents.end());
  return Ragged{data.element, extents, [=, &body](const Values& indices) {
                  Values own = tuple_at(tuples, {indices.begin(), indices.begin() + outer}, data, body.writer);
                  own.insert(own.end(), indices.begin() + outer, indices.end());
                  return data.at(own);
                }};
}

/// Scatters by offsets into the flat data, with one spare element after it for the padding.
Result scatter(const model::Site& site, RaggedBody& body) {
  const Ragged data = body.input(site, 0);
  const Ragged given = body.input(site, 1);
  Ragged updates = body.input(site, 2);
  const bool has_tuples = site.node->op_type() == "ScatterND";
  if (data.varies() || given.extents.empty() || (has_tuples && !given.extents.back().known)) {
    return std::nullopt;
  }
  const int64_t outer = std::ssize(given.extents) - (has_tuples ? 1 : 0);
  std::copy_n(given.extents.begin(), outer, updates.extents.begin());  // They are equal, but may have other bounds.
  const Value stored = input_of(body.writer, site, 0);
  const auto offset_at = [&](Values indices) {
    if (has_tuples) {
      const Values leading = tuple_at(given, {indices.begin(), indices.begin() + outer}, data, body.writer);
      indices.insert(indices.erase(indices.begin(), indices.begin() + outer), leading.begin(), leading.end());
    } else {
      const int64_t axis = counted_axis(site, model::int_attribute(*site.node, "axis", 0), std::ssize(indices));
      indices[axis] = from_front(given.at(indices), data.extents[axis].value);
    }
    Value offset = body.writer.integer(0);
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      offset = offset * data.extents.at(axis).value + indices[axis];
    }
    return offset;
  };
  const Value offsets = reshape(body.dense({Proto::INT64, updates.extents, offset_at}, -1), {-1});
  const Value flat = concat({reshape(stored, {-1}), unsqueeze(stored.like(0), {0})}, 0);
  const Value result = body.writer.op("ScatterElements", {flat, offsets, reshape(body.dense(updates), {-1})},
                                      model::attributes_among(*site.node, "reduction"));
  return view_of(reshape(slice(result, 0, 0, -1), shape_of(stored)), data.extents);
}

}  // namespace

std::vector<Ragged> unique_elements(const model::Site& site, RaggedBody& body) {
  Writer& writer = body.writer;
  if (body.input(site, 0).varies() ||
      (model::find_attribute(*site.node, "axis") != nullptr && site.input(0).type.rank() != 1)) {
    throw Error("{} must take single elements of a tensor whose size is known", model::place_of(*site.node));
  }
  const Value x = reshape(input_of(writer, site, 0), {-1});
  const Value total = size_of(x);
  const Value all = range(total);
  const Values ascending = writer.ops("TopK", 2, {x, unsqueeze(total, {0})}, {attribute("largest", int64_t{0})});
  const Value order = writer.tensor(ascending[1].name, Proto::INT64);
  const Value previous = gather(ascending[0], maximum(all - 1, all.like(0)));
  const Value is_repeat = both(equal(ascending[0], previous), less(all.like(0), all));
  const Value ones = where(is_repeat, writer.scalar(0, Proto::INT32), writer.scalar(1, Proto::INT32));
  const auto ranks_of = [&](const Value& flags) {
    return cast(writer.op("CumSum", {flags, total.like(0)}), Proto::INT64) - 1;
  };
  const auto unsorted = [&](const Value& values) { return writer.op("ScatterElements", {values, order, values}); };

  // The sort is stable, so each run starts with the first occurrence.
  const Ragged starts = positions_of_true(ones, body);
  const Extent count = starts.extents[0];
  const Ragged by_order = view_of(order, {{total}});
  Value inverse = unsorted(ranks_of(ones));
  Ragged runs{Proto::INT64, {count}, [](const Values& indices) { return indices[0]; }};
  if (model::int_attribute(*site.node, "sorted", 1) == 0) {
    const Value is_first = unsorted(ones);
    runs.at = [run_of = view_of(inverse, {{total}}), firsts = positions_of_true(is_first, body)](
                  const Values& indices) { return run_of.at({firsts.at(indices)}); };
    inverse = gather(ranks_of(is_first), by_order.at({starts.at({inverse})}));
  }
  const auto first = [=](const Values& indices) { return by_order.at({starts.at({runs.at(indices)})}); };
  const auto length = [=](const Values& indices) {
    const Value next = runs.at(indices) + 1;
    return where(less(next, count.value), starts.at({next}), total) - starts.at({runs.at(indices)});
  };
  return {{x.element, {count}, [=](const Values& indices) { return view_of(x, {{total}}).at({first(indices)}); }},
          {Proto::INT64, {count}, first},
          view_of(inverse, {{total}}),
          {Proto::INT64, {count}, length}};
}

std::optional<Ragged> select_from_ragged(const model::Site& site, RaggedBody& body) {
  static const std::map<std::string, Result (*)(const model::Site&, RaggedBody&)> rules = {{"Compress", compress},
                                                                                           {"GatherND", gather_tuples},
                                                                                           {"NonZero", find_nonzero},
                                                                                           {"ScatterElements", scatter},
                                                                                           {"ScatterND", scatter}};
  const auto rule = rules.find(site.node->op_type());
  return rule != rules.end() ? rule->second(site, body) : std::nullopt;
}

}  // namespace plugsmith::plan
