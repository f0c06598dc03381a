#include "compiler/print/kernels.h"

#include <algorithm>

#include "compiler/schedule/lanes.h"

namespace plugsmith::compiler {

Code print_struct(const std::string& name, bool has_width, Body& body, const Code& extras,
                  const std::string& signature) {
  Code code;
  code.line("template <class Index{}>", has_width ? ", int kWidth" : "").line("struct {} {{", name);
  code.add(body.members(name)).blank().add(extras).blank();
  return code.line("PLUGSMITH_DEVICE {} const {{", signature).add(body.code()).line("}}").line("}};").blank();
}

Code print_count(const Host& host, std::string_view function, Expr count) {
  return Code().function(fmt::format("static int64_t {}(const Problem& problem)", function), host.number(count));
}

Code print_fits(const Host& host, const Lanes& lanes, const Exprs& conditions) {
  std::vector<std::string> tests = {host.condition(conditions + lanes.conditions)};
  std::vector<std::string> pointers;
  std::ranges::transform(lanes.aligned, std::back_inserter(pointers),
                         [&](const Buffer* buffer) { return "problem." + host.buffers.at(buffer); });
  tests.push_back(pointers.empty() ? "" : fmt::format("are_aligned({})", fmt::join(pointers, ", ")));
  std::erase(tests, "");
  const std::string all = tests.empty() ? "true" : fmt::format("{}", fmt::join(tests, " && "));
  return Code().function("static bool fits(const Problem& problem)", all);
}

Exprs expressions_of(const std::vector<Store>& stores) {
  Exprs all;
  for (const Store& store : stores) {
    all.insert(all.end(), {store.value, store.indices[0], store.guard});
  }
  return all;
}

std::vector<Store> with_expressions(std::vector<Store> stores, const Exprs& expressions) {
  for (int64_t index = 0; index < std::ssize(stores); ++index) {
    stores[index].value = expressions[3 * index];
    stores[index].indices = {expressions[3 * index + 1]};
    stores[index].guard = expressions[3 * index + 2];
  }
  return stores;
}

void print_stores(Body& body, const Lanes* lanes, std::vector<Store> stores, bool deferred) {
  std::vector<std::function<void()>> writes;
  for (Store& store : stores) {
    const std::string name = store.buffer->name;
    const auto has_lanes = [&](Expr e) { return lanes != nullptr && depends_on(e, lanes->lane); };
    if (const auto start = lanes != nullptr ? lanes->start_of(store) : std::nullopt) {
      const std::string values = body.gather_lanes(store.value, name + "_lanes");
      const std::string offset = body.settle(*start, name + "_offset");
      const std::string guard = body.settle(store.guard, "is_written");
      writes.emplace_back([=, &body, buffer = store.buffer] {
        const auto write = [&] {
          body.code().line("store_lanes<kWidth>({} + {}, {});", body.pointer(buffer, true), offset, values);
        };
        guard == "true" ? write() : body.block("if (" + guard + ")", write);
      });
      continue;
    }
    const bool is_each = std::ranges::any_of(expressions_of({store}), has_lanes);
    for (const auto& [e, wish] :
         {std::pair(&store.guard, std::string("is_written")), std::pair(store.indices.data(), name + "_offset"),
          std::pair(&store.value, name + "_value")}) {
      if (has_lanes(*e) && (*e)->reads) {  // It has to be read before anything is written.
        const Expr array = placeholder("", (*e)->type);
        body.bind(array, body.gather_lanes(*e, wish));
        *e = lane_of(array, lanes->lane);
      } else if (!has_lanes(*e) && deferred) {
        body.settle(*e, wish);
      }
    }
    writes.emplace_back([=, &body] { is_each ? body.for_lanes([&] { body.store(store); }) : body.store(store); });
  }
  const auto write_all = [&] { std::ranges::for_each(writes, [](const auto& write) { write(); }); };
  deferred ? body.block("return [=]", write_all, "};") : write_all();
}

}  // namespace plugsmith::compiler
