// Recurrent layers, and control flow.
#include "base/text.h"
#include "compiler/operators/operators.h"

namespace plugsmith::compiler {
namespace {

using Activation = std::function<Expr(Expr)>;

/// The node's, or else `defaults` for each direction. Each takes the next alpha and beta, if it has any.
std::vector<Activation> activations_of(N n, const std::vector<std::string>& defaults) {
  std::vector<std::string> names = defaults;
  names.insert(names.end(), defaults.begin(), defaults.end());
  if (const onnx::AttributeProto* given = model::find_attribute(n.node, "activations")) {
    names.assign(given->strings().begin(), given->strings().end());
  }
  std::array<std::vector<double>, 2> parameters = {n.reals("activation_alpha"), n.reals("activation_beta")};
  std::vector<Activation> activations;
  for (const std::string& name : names) {
    const ActivationKind* kind = find_activation(name);
    require(kind != nullptr, "ONNX has no activation " + quote(name));
    std::array<double, 2> own{};
    for (size_t index = 0; index < kind->defaults.size(); ++index) {
      own[index] = parameters[index].empty() ? kind->defaults[index] : parameters[index].front();
      parameters[index].erase(parameters[index].begin(),
                              parameters[index].begin() + (parameters[index].empty() ? 0 : 1));
    }
    activations.emplace_back([=](Expr x) { return kind->apply(x, own[0], own[1]); });
  }
  return activations;
}

/// One direction of a layer, at one step. Gates are read at [sample, unit].
struct Cell {
  N n;
  int direction;
  Expr hidden;
  std::span<const Activation> activations;
  std::function<Expr(int gate, Indices)> from_input = {};

  /// The recurrent weights of `count` gates times `state`, with their bias.
  std::function<Expr(int gate, Indices)> from_state(const Tensor& state, int first, int count) const {
    const Tensor sums = contract(n[0].element, {{},
                                                {state.shape[0]},
                                                {count * hidden},
                                                {hidden},
                                                [&](Indices, Indices sample, Indices k) { return state(sample + k); },
                                                [&](Indices, Indices unit, Indices k) {
                                                  return n[2]({direction, first * hidden + unit[0], k[0]});
                                                }});
    return [=, this](int gate, Indices i) {
      return sums({i[0], (gate - first) * hidden + i[1]}) +
             (n.has(3) ? n[3]({direction, n[2].shape[1] + gate * hidden + i[1]}) : Expr(0));
    };
  }

  Expr activate(int which, Expr x) const {
    return activations[which](n.attribute("clip") != nullptr ? clamp(x, -n.real("clip"), n.real("clip")) : x);
  }

  Tensor tensor(const Tensor& like, const Rule& rule, const std::string& name) const {
    return compute(precise(n[0]), like.shape, rule, name);
  }
};

Tensors rnn_step(const Cell& cell, const Tensors& state) {
  const auto recurrent = cell.from_state(state[0], 0, 1);
  return {cell.tensor(
      state[0], [&](Indices i) { return cell.activate(0, cell.from_input(0, i) + recurrent(0, i)); }, "hidden")};
}

Tensors gru_step(const Cell& cell, const Tensors& state) {
  const Tensor& h = state[0];
  const bool reset_after = cell.n.flag("linear_before_reset");
  const auto recurrent = cell.from_state(h, 0, reset_after ? 3 : 2);
  const auto gate = [&](int which, Indices i) {
    return cell.activate(0, cell.from_input(which, i) + recurrent(which, i));
  };
  const auto candidate = reset_after ? recurrent
                                     : cell.from_state(cell.tensor(
                                                           h, [&](Indices i) { return gate(1, i) * h(i); }, "reset"),
                                                       2, 1);
  return {cell.tensor(
      h,
      [&](Indices i) {
        const Expr fresh =
            cell.activate(1, cell.from_input(2, i) + (reset_after ? gate(1, i) * candidate(2, i) : candidate(2, i)));
        return (1 - gate(0, i)) * fresh + gate(0, i) * h(i);
      },
      "hidden")};
}

Tensors lstm_step(const Cell& cell, const Tensors& state) {
  const auto recurrent = cell.from_state(state[0], 0, 4);
  const auto gate = [&](int which, Indices i, Expr memory) {
    const Expr peephole =
        cell.n.has(7) && which < 3 ? cell.n[7]({cell.direction, which * cell.hidden + i[1]}) * memory : Expr(0);
    return cell.activate(which / 3, cell.from_input(which, i) + recurrent(which, i) + peephole);
  };
  const Tensor memory = cell.tensor(
      state[1],
      [&](Indices i) {
        const Expr before = state[1](i);
        return (cell.n.flag("input_forget") ? 1 - gate(0, i, before) : gate(2, i, before)) * before +
               gate(0, i, before) * gate(3, i, before);
      },
      "memory");
  return {cell.tensor(
              state[0], [&](Indices i) { return gate(1, i, memory(i)) * cell.activations[2](memory(i)); }, "hidden"),
          memory};
}

struct Layer {
  int gates;
  int states;
  std::vector<std::string> activations;
  Tensors (*step)(const Cell&, const Tensors&);
};

/// Gives [time, 1, batch, hidden], and then each state as [1, batch, hidden].
Tensors run_direction(const Layer& layer, Cell cell, const Tensor& x, const Tensors& initial, bool backward) {
  N n = cell.n;
  const auto length = [&](Expr sample) {
    return n.has(4) ? clamp(as_index(n[4]({sample})), 0, x.shape[0]) : x.shape[0];
  };
  const auto time = [&](Expr step, Expr sample) { return backward ? max(length(sample) - 1 - step, 0) : step; };
  const Tensor projected =
      matmul(x.element, x, transpose(reshape(narrow(n[1], 0, cell.direction, 1), n[1].shape.slice(1)), {1, 0}));
  Tensors results = repeat(x.shape[0], initial, [&](Expr step, const Tensors& state) {
    cell.from_input = [&](int gate, Indices i) {
      const Expr unit = gate * cell.hidden + i[1];
      return projected({time(step, i[0]), i[0], unit}) + (n.has(3) ? n[3]({cell.direction, unit}) : Expr(0));
    };
    Tensors next = layer.step(cell, state);
    for (int index = 0; index < layer.states && n.has(4); ++index) {
      next[index] = view(next[index].element, state[index].shape,
                         [&](Indices i) { return select(step < length(i[0]), next[index](i), state[index](i)); });
    }
    next.push_back(retyped(next[0], x.element));
    return next;
  });
  Tensors outputs = {view(x.element, results.back().shape.inserting(1, 1), [&](Indices i) {
    return results.back()({time(i[0], i[2]), i[2], i[3]}, i[0] < length(i[2]));
  })};
  for (const Tensor& last : std::span(results).first(layer.states)) {
    outputs.push_back(view(x.element, last.shape.inserting(0, 1),
                           [&](Indices i) { return last(i.slice(1), !n.has(4) || length(i[1]) > 0); }));
  }
  return outputs;
}

Tensors recurrent_layer(N n, const Layer& layer) {
  const auto time_first = [&](const Tensor& t) { return n.flag("layout") ? transpose(t, {1, 0, 2}) : t; };
  const Tensor x = time_first(n[0]);
  const int kind = n.choice("direction", {"forward", "reverse", "bidirectional"});
  const int directions = kind == 2 ? 2 : 1;
  const Expr hidden = prefer_constant(n[2].shape[2]);
  const Exprs state_shape = {directions, x.shape[1], hidden};
  const std::vector<Exprs> shapes = {{directions, layer.gates * hidden, x.shape[2]},
                                     {directions, layer.gates * hidden, hidden},
                                     {directions, 2 * layer.gates * hidden},
                                     {x.shape[1]},
                                     state_shape,
                                     state_shape,
                                     {directions, 3 * hidden}};
  for (int input = 1; input <= std::ssize(shapes); ++input) {
    if (n.has(input)) {
      require_equal((input == 5 || input == 6 ? time_first(n[input]) : n[input]).shape, shapes[input - 1],
                    fmt::format("input {} must fit the directions, the batch and the hidden size", input));
    }
  }
  const std::vector<Activation> activations = activations_of(n, layer.activations);
  require(activations.size() >= directions * layer.activations.size(), "there must be activations for each direction");
  std::vector<Tensors> parts(1 + layer.states);
  for (int direction = 0; direction < directions; ++direction) {
    Tensors initial;
    for (int input = 5; input < 5 + layer.states; ++input) {
      initial.push_back(view(precise(x), state_shape.slice(1), [&](Indices i) {
        return n.has(input) ? time_first(n[input])(Exprs{direction} + i) : Expr(0);
      }));
    }
    const Cell cell{n, direction, hidden, std::span(activations).subspan(direction * layer.activations.size())};
    const Tensors outputs = run_direction(layer, cell, x, initial, kind == 1 || direction == 1);
    for (size_t index = 0; index < outputs.size(); ++index) {
      parts[index].push_back(outputs[index]);
    }
  }
  Tensors outputs = {n.flag("layout") ? transpose(concatenate(parts[0], 1), {2, 0, 1, 3}) : concatenate(parts[0], 1)};
  std::transform(parts.begin() + 1, parts.end(), std::back_inserter(outputs),
                 [&](const Tensors& states) { return time_first(concatenate(states, 0)); });
  return outputs;
}

const onnx::GraphProto& graph_of(N n, const std::string& name) {
  require(n.attribute(name) != nullptr, "it must have the attribute " + name);
  return n.attribute(name)->g();
}

Tensors scan_node(N n) {
  const int64_t states = std::ssize(n.inputs) - n.integer("num_scan_inputs");
  const auto option = [&](const std::string& name, int64_t index) {
    return n.integers(name).empty() ? Expr(0) : n.integers(name)[index];
  };
  const auto axis_of = [&](int64_t input) {
    return from_front(option("scan_input_axes", input - states), n.inputs.at(input).rank(), "an axis");
  };
  const Expr steps = n.inputs.at(states).shape[axis_of(states)];
  const auto ordered = [&](Expr step, Expr backward) { return select(backward == 1, steps - 1 - step, step); };
  Tensors results = repeat(steps, {n.inputs.begin(), n.inputs.begin() + states}, [&](Expr step, Tensors arguments) {
    for (int64_t input = states; input < std::ssize(n.inputs); ++input) {
      const Tensor& x = n.inputs[input];
      require_equal({x.shape[axis_of(input)]}, {steps}, "the scanned inputs must be equally long");
      arguments.push_back(view(x.element, x.shape.without(axis_of(input)), [&](Indices i) {
        return x(i.inserting(axis_of(input), ordered(step, option("scan_input_directions", input - states))));
      }));
    }
    return n.run_graph(graph_of(n, "body"), arguments);
  });
  for (int64_t output = states; output < std::ssize(results); ++output) {
    const Tensor stacked = results[output];
    const int axis = from_front(option("scan_output_axes", output - states), stacked.rank(), "an axis");
    results[output] = view(stacked.element, stacked.shape.slice(1).inserting(axis, steps), [&](Indices i) {
      return stacked(Exprs{ordered(i[axis], option("scan_output_directions", output - states))} + i.without(axis));
    });
  }
  return results;
}

/// The plan has seen to it that the condition stays true.
Tensors loop_node(N n) {
  const Tensor yes = view(Proto::BOOL, {}, [](Indices) { return true; });
  const Expr steps = extent(max(n.values(0)[0], 0));
  return repeat(steps, {n.inputs.begin() + 2, n.inputs.end()}, [&](Expr step, Tensors arguments) {
    arguments.insert(arguments.begin(), {view(Proto::INT64, {}, [&](Indices) { return step; }), yes});
    const Tensors results = n.run_graph(graph_of(n, "body"), arguments);
    return Tensors(results.begin() + 1, results.end());
  });
}

Tensors if_node(N n) {
  const bool condition = constant(n[0].flat(0), "a shape by which ONNX's definition of the operator branches") != 0;
  return n.run_graph(graph_of(n, condition ? "then_branch" : "else_branch"), {});
}

}  // namespace

Lowerings recurrent_lowerings() {
  return {
      {"GRU",
       [](N n) {
         return recurrent_layer(n, {3, 1, {"Sigmoid", "Tanh"}, gru_step});
       }},
      {"If", if_node},
      {"Loop", loop_node},
      {"LSTM",
       [](N n) {
         return recurrent_layer(n, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstm_step});
       }},
      {"RNN",
       [](N n) {
         return recurrent_layer(n, {1, 1, {"Tanh"}, rnn_step});
       }},
      {"Scan", scan_node},
  };
}

}  // namespace plugsmith::compiler
