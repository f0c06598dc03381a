#include "target/verdict.h"

#include "base/text.h"
#include "plugsmith/dim.h"
#include "target/operators.h"
#include "target/restrictions.h"

namespace plugsmith::target {
namespace {

using Proto = onnx::TensorProto;

void judge_operator(const onnx::NodeProto& node, std::vector<Problem>& problems) {
  const std::string op = escape(node.op_type());
  if (const std::optional<Release> since = importer_since(node.op_type())) {
    if (*since > Release{}) {
      problems.push_back({Verdict::kRefused, "TensorRT does not import " + op, *since});
    }
    if (!model::is_standard(node.domain()) && !op.starts_with("TRT_")) {
      problems.push_back(
          {Verdict::kWrong, "TensorRT ignores the domain and would read this as ONNX's own " + op, kNever});
    }
    return;
  }
  const std::string absence = "TensorRT has no layer or plugin called " + op;
  const Lifetime lifetime = (node.domain() != "com.microsoft" ? stock_plugin_lifetime(node.op_type()) : std::nullopt)
                                .value_or(Lifetime{kNever});
  if (lifetime.since > Release{}) {
    problems.push_back({Verdict::kRefused, absence, lifetime.since});
  }
  if (lifetime.dropped_in < kNever) {
    problems.push_back({Verdict::kRefused, absence, kNever, lifetime.dropped_in});
  }
}

/// The first release that has tensors of this type.
Release type_since(const model::Type& type) {
  switch (type.element()) {
    case Proto::UNDEFINED: return type.is_container() ? kNever : Release{};
    case Proto::FLOAT:
    case Proto::FLOAT16:
    case Proto::DOUBLE:  // The parser makes it float32.
    case Proto::INT8:
    case Proto::INT32:
    case Proto::INT64:
    case Proto::BOOL: return {};
    case Proto::UINT8: return {8, 5};
    case Proto::BFLOAT16:
    case Proto::FLOAT8E4M3FN:
    case Proto::INT4: return {10, 0};
    case Proto::FLOAT4E2M1: return {10, 8};
    default: return kNever;
  }
}

void judge_tensor(const model::Type& type, std::vector<Problem>& problems) {
  if (const Release since = type_since(type); since > Release{}) {
    const std::string what =
        type.is_container() ? "sequences, maps or optionals" : model::name_of(type.element()) + " tensors";
    problems.push_back({Verdict::kRefused, "TensorRT has no " + what, since});
  }
  if (type.rank().value_or(0) > kMaxRank) {
    problems.push_back({Verdict::kRefused, fmt::format("TensorRT's tensors have at most {} axes", kMaxRank), kNever});
  }
}

std::vector<Problem> all_problems(const model::Site& site) {
  std::vector<Problem> problems;
  judge_operator(*site.node, problems);
  for (int index = 0; index < site.node->input_size(); ++index) {
    judge_tensor(site.input(index).type, problems);
  }
  for (int index = 0; index < site.node->output_size(); ++index) {
    judge_tensor(site.output(index).type, problems);
  }
  if (is_built_in(site.node->op_type()) || is_stock_plugin(site.node->op_type())) {
    append_restrictions(site, problems);
  }
  return problems;
}

}  // namespace

const char* name_of(Verdict verdict) {
  return verdict == Verdict::kRefused ? "refused" : verdict == Verdict::kWrong ? "wrong" : "slow";
}

bool is_built_in(const std::string& op_type) { return importer_since(op_type).has_value(); }

std::optional<Problem> judge(const model::Site& site, const Target& target) {
  std::vector<Problem> problems = all_problems(site);
  std::erase_if(problems, [&](const Problem& problem) { return !target.lacks(problem.fixed_in, problem.lost_in); });
  if (problems.empty()) {
    return std::nullopt;
  }
  std::stable_sort(problems.begin(), problems.end(),
                   [](const Problem& a, const Problem& b) { return a.verdict < b.verdict; });

  Problem whole{problems.front().verdict, "", {}};
  std::vector<std::string> reasons;
  for (const Problem& problem : problems) {
    const std::string reason = problem.reason + (problem.lost_in > Release{} ? " from " + problem.lost_in.text() : "") +
                               (problem.fixed_in < kNever ? " before " + problem.fixed_in.text() : "");
    if (problem.verdict == whole.verdict && std::find(reasons.begin(), reasons.end(), reason) == reasons.end()) {
      reasons.push_back(reason);
    }
    if (problem.verdict != Verdict::kSlow || whole.verdict == Verdict::kSlow) {  // A slow node is still taken.
      whole.fixed_in = std::max(whole.fixed_in, problem.fixed_in);
    }
  }
  whole.is_tolerable = std::ranges::all_of(problems, &Problem::is_tolerable);
  whole.reason = fmt::format("{}", fmt::join(reasons, "; "));
  return whole;
}

}  // namespace plugsmith::target
