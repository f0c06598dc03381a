// Classical machine learning on numbers: n-gram counts and decision trees. Their attributes become tables.
#include "compiler/operators/operators.h"

namespace plugsmith::compiler {
namespace {

Tensors tf_idf(N n) {
  const Tensor x = reshape(n[0], {n[0].shape.slice(0, -1).product(), n[0].shape[-1]});
  const std::vector<double> pool = n.reals("pool_int64s");
  const std::vector<double> slots = n.reals("ngram_indexes");
  std::vector<double> starts = n.reals("ngram_counts");
  starts.push_back(static_cast<double>(pool.size()));
  require(!slots.empty() && std::ranges::min(slots) >= 0 && std::ranges::is_sorted(starts),
          "the n-grams' attributes must fit together");
  const Tensor words = table(Proto::INT64, pool, "pool");
  const Tensor slot_of = table(Proto::INT32, slots, "slots");
  Canvas counts(Proto::FLOAT, {x.shape[0], static_cast<int64_t>(std::ranges::max(slots)) + 1}, "counts");
  counts.fill([](Indices) { return 0; });
  int64_t first_gram = 0;
  for (int64_t size = 1; size < std::ssize(starts); ++size) {
    const auto first_word = static_cast<int64_t>(starts[size - 1]);
    const int64_t grams = (static_cast<int64_t>(starts[size]) - first_word) / size;
    const auto count = [&](Indices i) {  // Over rows, n-grams, skips and positions
      const Expr matches = fold(Op::kMin, {size}, [&](Indices k) {
        const Exprs at = {i[0], i[3] + k[0] * (i[2] + 1)};
        return as_index(inside(at, x.shape) &&
                        cast(x.padded(at), Scalar::kInt64) == words({first_word + i[1] * size + k[0]}));
      });
      return Placement{{i[0], as_index(slot_of.padded({first_gram + i[1]}))}, 1, matches == 1};
    };
    if (grams > 0 && size >= n.integer("min_gram_length") && size <= n.integer("max_gram_length")) {
      counts.scatter({x.shape[0], grams, size == 1 ? 1 : n.integer("max_skip_count") + 1, x.shape[1]}, count, Op::kAdd);
    }
    first_gram += grams;
  }
  const int mode = n.choice("mode", {"TF", "IDF", "TFIDF"});
  const Tensor weights = table(Proto::FLOAT, n.reals("weights"), "weights");
  const Tensor y = reshape(counts.tensor(), n[0].shape.with(-1, counts.buffer().shape[1]));
  return {compute(Proto::FLOAT, y.shape, [&](Indices i) {
    return (mode == 1 ? min(y(i), 1) : y(i)) *
           (mode == 0 || weights.shape[0].is(0) ? Expr(1) : weights.padded({i[-1]}));
  })};
}

/// A node is its index, and leaf k is -1 - k.
std::vector<double> children(N n, const std::string& side) {
  std::vector<double> all = n.reals("nodes_" + side + "nodeids");
  const std::vector<double> is_leaf = n.reals("nodes_" + side + "leafs");
  for (size_t index = 0; index < all.size(); ++index) {
    all[index] = is_leaf.at(index) != 0 ? -1 - all[index] : all[index];
  }
  return all;
}

/// The trees' depth, found level by level, since nodes may share children. Leaves are negative.
int depth_of(const std::vector<double>& roots, const std::vector<double>& yes, const std::vector<double>& no) {
  constexpr int kDeepest = 256;
  std::set<double> level(roots.begin(), roots.end());
  int depth = 0;
  for (; level.lower_bound(0) != level.end(); ++depth) {
    require(depth + 1 < kDeepest, "a tree must not be deeper than 256");
    std::set<double> below;
    for (auto node = level.lower_bound(0); node != level.end(); ++node) {
      below.insert({yes.at(static_cast<size_t>(*node)), no.at(static_cast<size_t>(*node))});
    }
    level = std::move(below);
  }
  return depth;
}

/// Whether a sample takes a node's true branch. Sets lie one after another in their table, and NaN ends each.
Expr passes(N n, Expr sample, Expr node) {
  const auto of_node = [&](Element element, const std::string& name) {
    return table(element, n.reals(name), name).padded({node});
  };
  const std::vector<double> members = n.reals("membership_values");
  std::vector<double> bounds = {0};
  for (const double mode : n.reals("nodes_modes")) {
    const auto end = std::find_if(members.begin() + static_cast<int64_t>(bounds.back()), members.end(),
                                  [](double v) { return std::isnan(v); });
    bounds.push_back(mode == 6 && end != members.end() ? static_cast<double>(end - members.begin() + 1)
                                                       : bounds.back());
  }
  const Tensor sets = table(Proto::INT32, bounds, "sets");
  const Expr value = n[0].padded({sample, as_index(of_node(Proto::INT32, "nodes_featureids"))});
  const Expr split = of_node(precise(n[0]), "nodes_splits");
  const Expr is_member =
      members.empty()
          ? Expr(false)
          : 1 == fold(Op::kMax, {as_index(sets({node + 1}) - sets({node}))}, [&](Indices k) {
              return as_index(value == table(precise(n[0]), members, "members")({as_index(sets({node})) + k[0]}));
            });
  return pick({value <= split, value<split, value >= split, value> split, value == split, value != split, is_member},
              as_index(of_node(Proto::INT32, "nodes_modes"))) ||
         (is_nan(value) && of_node(Proto::INT32, "nodes_missing_value_tracks_true") != 0);
}

Tensors tree_ensemble(N n) {
  if (n.integer("post_transform") > 2) {
    throw Refusal("plugsmith has no SOFTMAX_ZERO or PROBIT; apply it with nodes of its own");
  }
  const std::vector<double> roots = n.reals("tree_roots");
  const std::vector<double> yes = children(n, "true");
  const std::vector<double> no = children(n, "false");
  const int depth = depth_of(roots, yes, no);
  const Exprs walks = {n[0].shape[0], std::ssize(roots)};
  const Tensor start = expand(table(Proto::INT32, roots, "roots"), walks);
  const Tensor ends = repeat(depth, {start}, [&](Expr, const Tensors& at) -> Tensors {
    return {compute(Proto::INT32, walks, [&](Indices i) {
      const Expr node = max(as_index(at[0](i)), 0);
      const Expr next =
          select(passes(n, i[0], node), table(Proto::INT32, yes, "yes")({node}), table(Proto::INT32, no, "no")({node}));
      return select(at[0](i) < 0, at[0](i), next);
    })};
  })[0];
  const Op combine = std::array{Op::kAdd, Op::kAdd, Op::kMin, Op::kMax}.at(n.integer("aggregate_function"));
  const Tensor scores = compute(n[0].element, {walks[0], n.integer("n_targets")}, [&](Indices i) {
    const Expr none = neutral_of(combine, n[0].type());
    const Expr total = fold(combine, {walks[1]}, [&](Indices tree) {
      const Exprs leaf = {-1 - as_index(ends({i[0], tree[0]}))};
      const Expr is_ours = as_index(table(Proto::INT32, n.reals("leaf_targetids"), "targets").padded(leaf)) == i[1];
      return select(is_ours, table(precise(n[0]), n.reals("leaf_weights"), "leaves").padded(leaf), none);
    });
    const Expr score =
        n.integer("aggregate_function") == 0 ? total / cast(walks[1], total->type) : select(total == none, 0, total);
    return n.integer("post_transform") == 2 ? sigmoid(score) : score;
  });
  return {n.integer("post_transform") == 1 ? softmax(scores, 1) : scores};
}

Tensors array_feature_extractor(N n) {
  const Tensor x = n[0].rank() == 1 ? reshape(n[0], n[0].shape.inserting(0, 1)) : n[0];
  return {compute(x.element, x.shape.with(-1, n[1].shape.product()), [&](Indices i) {
    const Position position = position_in(n[1].flat(i[-1]), x.shape[-1]);
    return x(i.with(-1, position.index), position.valid);
  })};
}

Tensors binarizer(N n) {
  return {elementwise(n[0].element, {n[0]}, [&](Indices x) { return as_real(x[0]) > n.real("threshold"); })};
}

}  // namespace

Lowerings classical_lowerings() {
  return {{"TfIdfVectorizer", tf_idf},
          {"ai.onnx.ml::ArrayFeatureExtractor", array_feature_extractor},
          {"ai.onnx.ml::Binarizer", binarizer},
          {"ai.onnx.ml::TreeEnsemble", tree_ensemble}};
}

}  // namespace plugsmith::compiler
