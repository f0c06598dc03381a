#include "compiler/lower/routines.h"

#include <algorithm>

#include "compiler/lower/recurrence.h"

namespace plugsmith::compiler {
namespace {

Buffer& add_buffer(const std::string& name, Element element, Exprs shape) {
  return Builder::current().add_buffer(name, element, as_extents(std::move(shape)));
}

Buffer* add_scratch(const std::string& formula, Exprs arguments) {
  Buffer& buffer = add_buffer(formula + "_scratch", Proto::UINT8, std::move(arguments));
  buffer.formula = formula + "_scratch_bytes";
  return &buffer;
}

/// A line of [outer, length, inner] is one pair of the outer and the inner index.
struct Lines {
  explicit Lines(const Tensor& x)
      : count(x.shape[0] * x.shape[2]), line(variable("line", count)), position(variable("position", x.shape[1])) {
    indices = unflatten(line, {x.shape[0], x.shape[2]}).inserting(1, position);
  }

  Expr count;
  Expr line;
  Expr position;
  Exprs indices;
};

/// Whether the transform fits a thread's registers. If the model declares such a length, it does at the usual shapes.
bool is_short_transform(const Tensor& x) {
  constexpr int64_t kLongest = 64;
  constexpr int64_t kSmallPrimes = 64 * 27 * 25 * 49 * 11 * 13;
  const int64_t length = Builder::current().program.declared_value(x.shape[1]).value_or(0);
  if (length < 2 || length > kLongest || kSmallPrimes % length != 0 || x.shape[2].is(1) ||
      x.type() != Scalar::kFloat32) {
    return false;
  }
  expect_equal(x.shape[1], length);
  return x.shape[1].is(length);
}

/// The stage that left `x` in memory, if it is the spectra of real planes' rows, as [planes, height, bins, 2].
const Stage* transform_of_rows(const Tensor& x) {
  const Exprs at = variables_for(x.shape);
  const Expr value = x(at);
  for (const Stage& stage : Builder::current().program.stages) {
    const auto* rows = std::get_if<routine::Fourier>(&stage.routine);
    if (rows != nullptr && rows->real_input && !rows->inverse && rows->stride.is(1) && !rows->height.defined() &&
        value->op == Op::kLoad && stage.buffers[0] == value->buffer && value->args[0].is(1) &&
        value->buffer->element == x.element && x.shape[3].is(2) && same(x.shape[2], rows->bins) &&
        same(x.shape[0] * x.shape[1], rows->lines) &&
        same(offset_in(*value->buffer, value->args.slice(1)), flatten(at, x.shape))) {
      return &stage;
    }
  }
  return nullptr;
}

/// Transforms both axes in one stage, into `result`. The stage of the rows is then dead, unless others read it too.
void add_plane_transform(const Stage& rows, Buffer& result) {
  routine::Fourier both = rows.as<routine::Fourier>();
  both.height = result.shape[1];
  add_stage({.routine = both,
             .sources = rows.sources,
             .buffers = {&result, &add_buffer("spectra", result.element, result.shape),
                         add_scratch("plane_fourier", {result.shape[0], both.height, both.length, both.bins})}});
}

}  // namespace

Stage& add_stage(Stage stage) {
  Builder& builder = Builder::current();
  stage.name = builder.op_type;
  return builder.program.stages.emplace_back(std::move(stage));
}

Canvas::Canvas(Element element, const Exprs& shape, const std::string& name)
    : buffer_(add_buffer(name, element, shape)) {}

Stage& Canvas::fill(const Rule& rule) {
  return scatter(buffer_.shape, [&](Indices i) { return Placement{i, rule(i)}; });
}

Stage& Canvas::scatter(const Exprs& domain, const std::function<Placement(Indices)>& rule, std::optional<Op> combine) {
  const Exprs variables = variables_for(domain);
  const Placement placed = rule(variables);
  return add_stage(
      {.variables = variables,
       .stores = {{&buffer_, placed.indices, cast(placed.value, scalar_of(buffer_.element)), placed.guard, combine}}});
}

Tensor scatter(const Tensor& base, const Exprs& domain, const std::function<Placement(Indices)>& rule,
               std::optional<Op> combine) {
  const bool widen = combine && model::size_of(base.element) < 4;  // Atomic updates need 32 bits.
  const Element wide = is_real(base.type()) ? Proto::FLOAT : Proto::INT32;
  Canvas canvas(widen ? wide : base.element, base.shape);
  canvas.fill(base);
  canvas.scatter(domain, rule, combine);
  return view(base.element, base.shape, canvas.tensor());
}

Tensor counted(Element element, const Exprs& shape, int axis, const Tensor& count, const Rule& rule) {
  Canvas canvas(element, shape);
  const Expr length = as_index(count({}));
  canvas.scatter(canvas.buffer().shape, [&](Indices i) {
    const Expr wanted = i[axis] < length;
    return Placement{{flatten(i, shape.with(axis, length))}, guarded(rule(i), wanted), wanted};
  });
  Tensor result = canvas.tensor();
  result.counted_axis = axis;
  result.count = std::make_shared<Tensor>(count);
  return result;
}

Tensor contract(Element operands, const Contraction& c) {
  const Element sums = operands == Proto::INT8 ? Proto::INT32 : element_of(scalar_of(operands));
  const auto typed = [&](Expr value) { return cast(value, scalar_of(sums)); };
  const Exprs shape = c.batch + c.rows + c.columns;
  const auto at_most = [](const Exprs& part, int64_t most) {
    return part.product().integer().value_or(kUnbounded) <= most;
  };
  const Exprs sizes = {c.batch.product(), c.rows.product(), c.columns.product(), c.depth.product()};
  // Tiles would be nearly empty.
  if (at_most(c.depth, 4) || at_most(c.rows, 2) || at_most(c.columns, 2) ||
      (at_most(c.rows, 4) && at_most(c.columns, 4)) || model::size_of(sums) < 4) {
    return compute(sums, shape, [&](Indices i) {
      const Exprs batch = i.slice(0, c.batch.rank());
      const Exprs outer = i.slice(c.batch.rank());
      return sum(c.depth, [&](Indices k) {
        return typed(c.left(batch, outer.slice(0, c.rows.rank()), k)) *
               typed(c.right(batch, outer.slice(c.rows.rank()), k));
      });
    });
  }
  const Exprs at = {variable("batch", sizes[0]), variable("row", sizes[1]), variable("column", sizes[2]),
                    variable("depth", sizes[3])};
  const Exprs batch = unflatten(at[0], c.batch);
  const Exprs row = unflatten(at[1], c.rows);
  const Exprs column = unflatten(at[2], c.columns);
  const Exprs depth = unflatten(at[3], c.depth);
  const std::vector<Source> sources = {{"Left", at.without(2), {typed(c.left(batch, row, depth))}},
                                       {"Right", at.without(1), {typed(c.right(batch, column, depth))}}};
  Buffer& buffer = add_buffer("", sums, shape);
  const Expr result = placeholder("sum", scalar_of(sums));
  add_stage({.routine = routine::Product{operands, sizes[0], sizes[1], sizes[2], sizes[3]},
             .variables = at.slice(0, 3),
             .stores = {{&buffer, batch + row + column, result}},
             .accumulator = result,
             .sources = sources});
  return tensor_of(buffer);
}

Tensor matmul(Element operands, Tensor a, Tensor b) {
  const Exprs rows = a.rank() > 1 ? Exprs{a.shape[-2]} : Exprs();
  const Exprs columns = b.rank() > 1 ? Exprs{b.shape[-1]} : Exprs();
  require_equal({a.shape[-1]}, {b.shape[b.rank() > 1 ? -2 : 0]}, "the matrices' inner extents must be equal");
  if (b.rank() <= 2) {  // The batch only adds rows.
    return contract(operands, {{},
                               a.shape.slice(0, -1),
                               columns,
                               {a.shape[-1]},
                               [&](Indices, Indices row, Indices k) { return a(row + k); },
                               [&](Indices, Indices column, Indices k) { return b(k + column); }});
  }
  const Exprs batch = broadcast(a.shape.slice(0, -2), b.shape.slice(0, -2));
  a = expand(a, batch + a.shape.slice(-2));
  b = expand(b, batch + b.shape.slice(-2));
  return contract(operands, {batch,
                             rows,
                             columns,
                             {a.shape[-1]},
                             [&](Indices n, Indices row, Indices k) { return a(n + row + k); },
                             [&](Indices n, Indices column, Indices k) { return b(n + k + column); }});
}

Tensor scan(Op combine, const Tensor& x) {
  const Lines lines(x);
  const Element totals = bytes_of(x.type()) < 4 ? Proto::INT32 : element_of(x.type());
  const Expr value = cast(x(lines.indices), scalar_of(totals));
  Buffer& buffer = add_buffer("totals", totals, x.shape);
  const Expr result = placeholder("total", value->type);
  add_stage({.routine = routine::Scan{combine, lines.count, x.shape[1], x.shape[2]},
             .variables = {lines.line, lines.position},
             .stores = {{&buffer, lines.indices, result}},
             .accumulator = result,
             .sources = {{"Values", {lines.line, lines.position}, {value}}},
             .buffers = {add_scratch("scan", {})}});
  return view(x.element, x.shape, tensor_of(buffer));
}

Tensor sort_positions(const Tensor& x, Expr count, bool descending) {
  const Lines lines(x);
  Buffer& positions = add_buffer("order", Proto::INT32, {lines.count, count});
  add_stage({.routine = routine::Sort{descending, lines.count, x.shape[1], count},
             .sources = {{"Keys", {lines.line, lines.position, 0}, {x(lines.indices)}}},
             .buffers = {&positions, add_scratch("sort", {lines.count, x.shape[1], bytes_of(x.type())})}});
  return view(Proto::INT32, x.shape.with(1, count), [&](Indices i) {
    return load(positions, {i[0] * x.shape[2] + i[2], i[1]});
  });
}

Distinct distinct_rows(const Tensor& matrix) {
  const Exprs at = {variable("position", matrix.shape[0]), variable("column", matrix.shape[1])};
  std::vector<Buffer*> buffers;
  for (const char* name : {"order", "leaders", "sizes"}) {
    buffers.push_back(&add_buffer(name, Proto::INT32, {matrix.shape[0]}));
  }
  buffers.insert(buffers.end(), {&add_buffer("groups", Proto::INT32, {}),
                                 add_scratch("distinct", {matrix.shape[0], bytes_of(matrix.type())})});
  add_stage({.routine = routine::Distinct{matrix.shape[0], matrix.shape[1]},
             .sources = {{"Keys", Exprs{0} + at, {matrix(at)}}},
             .buffers = buffers});
  return {tensor_of(*buffers[0]), tensor_of(*buffers[1]), tensor_of(*buffers[2]), tensor_of(*buffers[3])};
}

Tensor fourier(const Tensor& x, Expr bins, bool inverse, int parts) {
  const Lines lines(x);
  const bool real_input = x.shape[3].is(1);
  const Exprs values = {x(lines.indices + Exprs{0}), real_input ? Expr(x.type(), {}) : x(lines.indices + Exprs{1})};
  Buffer& buffer = add_buffer("", x.element, {x.shape[0], bins, x.shape[2], parts});
  const bool is_short = is_short_transform(x) && buffer.shape[1].integer();
  if (const Stage* rows = transform_of_rows(x);
      rows != nullptr && !is_short && !inverse && x.type() == Scalar::kFloat32 && same(bins, x.shape[1])) {
    add_plane_transform(*rows, buffer);
    return tensor_of(buffer);
  }
  Stage& stage = add_stage({.routine = routine::Fourier{inverse, real_input, parts, lines.count, x.shape[1],
                                                        buffer.shape[1], x.shape[2], is_short},
                            .sources = {{"Signal", {lines.line, lines.position}, values}}});
  if (is_short) {
    stage.variables = {lines.line, variable("bin", buffer.shape[1]), variable("part", parts)};
    stage.accumulator = placeholder("value", x.type());
    stage.stores = {
        {&buffer, lines.indices.with(1, stage.variables[1]) + Exprs{stage.variables[2]}, stage.accumulator}};
  } else {
    stage.buffers = {&buffer, add_scratch("fourier", {lines.count, x.shape[1], bytes_of(x.type())})};
  }
  return tensor_of(buffer);
}

Tensor filter_planes(const Tensor& x, const Windows& down, const Windows& across) {
  const Exprs outer = x.shape.slice(0, -2);
  const Exprs places = {down.firsts.shape[0], across.firsts.shape[0]};
  const Expr plane = variable("plane", outer.product());
  const Exprs pixel = {variable("y", x.shape[-2]), variable("x", x.shape[-1])};
  std::vector<Source> sources = {{"Pixels", Exprs{plane} + pixel, {x(unflatten(plane, outer) + pixel)}}};
  const auto add_sources = [&](const std::string& axis, const Windows& windows) {
    const Exprs at = {variable("tap", windows.weights.shape[0]), variable("place", windows.weights.shape[1])};
    sources.push_back({"First" + axis, {at[1]}, {as_index(windows.firsts({at[1]}))}});
    sources.push_back({axis + "Weight", at, {windows.weights(at)}});
  };
  add_sources("Line", down);
  add_sources("Column", across);
  Buffer& buffer = add_buffer("filtered", x.element, outer + places);
  const Exprs at = {variable("row", places[0]), variable("column", places[1])};
  const Expr result = placeholder("sum", x.type());
  add_stage({.routine = routine::Filter{outer.product(), x.shape[-2], x.shape[-1], places[0], places[1],
                                        down.weights.shape[0], across.weights.shape[0]},
             .variables = Exprs{plane} + at,
             .stores = {{&buffer, unflatten(plane, outer) + at, result}},
             .accumulator = result,
             .sources = sources});
  return tensor_of(buffer);
}

Eliminated eliminate(const Tensor& matrices) {
  Canvas cells(element_of(matrices.type()), matrices.shape, "matrices");
  cells.fill(matrices);
  Buffer& determinants = add_buffer("determinants", cells.buffer().element, {matrices.shape[0]});
  add_stage({.routine = routine::Eliminate{matrices.shape[0], matrices.shape[1], matrices.shape[2]},
             .buffers = {&cells.buffer(), &determinants}});
  return {cells.tensor(), tensor_of(determinants)};
}

Tensors repeat(Expr steps, const Tensors& initial, const std::function<Tensors(Expr, const Tensors&)>& body) {
  const auto slot = [](const Canvas& canvas, Element element, Expr position) {
    return view(element, canvas.buffer().shape.slice(1),
                [&](Indices i) { return canvas.tensor()(Exprs{position} + i); });
  };
  const auto put = [](Canvas& canvas, Expr position, const Tensor& value) {
    canvas.scatter(value.shape, [&](Indices i) { return Placement{Exprs{position} + i, value(i)}; });
  };
  const Expr step = symbol("step");
  std::vector<Canvas> canvases;  // A state has two slots, which the steps use in turn.
  Tensors state;
  for (const Tensor& start : initial) {
    put(canvases.emplace_back(element_of(start.type()), start.shape.inserting(0, 2), "state"), 0, start);
    state.push_back(slot(canvases.back(), start.element, step % 2));
  }
  std::vector<Stage>& stages = Builder::current().program.stages;
  const int64_t first = std::ssize(stages);
  Tensors results = body(step, state);
  Iteration iteration{step, steps, initial, {}, {stages.begin() + first, stages.end()}, results};
  for (size_t index = 0; index < initial.size(); ++index) {
    require_equal(results[index].shape, initial[index].shape, "the state must keep its shape");
    iteration.states.push_back(&canvases[index].buffer());
  }
  if (std::optional<Tensors> fused = repeat_in_registers(iteration)) {
    stages.erase(stages.begin() + first, stages.begin() + first + std::ssize(iteration.stages));
    return *fused;
  }
  for (size_t index = 0; index < results.size(); ++index) {
    const bool is_state = index < initial.size();
    if (!is_state) {
      canvases.emplace_back(results[index].element, results[index].shape.inserting(0, steps), "history");
    }
    put(canvases[index], is_state ? (step + 1) % 2 : step, results[index]);
    results[index] = is_state ? slot(canvases[index], results[index].element, steps % 2) : canvases[index].tensor();
  }
  routine::Loop loop{step, steps, {stages.begin() + first, stages.end()}};
  stages.resize(first);
  add_stage({.routine = std::move(loop)});
  return results;
}

}  // namespace plugsmith::compiler
