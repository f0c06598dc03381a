#include "compiler/print/kernels.h"

#include <algorithm>

namespace plugsmith::compiler {

Code print_struct(const std::string& name, bool has_width, Body& body, const Code& extras,
                  const std::string& signature) {
  Code code;
  code.line("template <class Index{}>", has_width ? ", int kWidth" : "").line("struct {} {{", name);
  code.add(body.members(name)).blank().add(extras).blank();
  return code.line("PLUGSMITH_DEVICE {} const {{", signature).add(body.code()).line("}}").line("}};").blank();
}

Code print_count(const Symbols& symbols, std::string_view function, Expr count) {
  return Code().function(fmt::format("static int64_t {}(const Problem& problem)", function), symbols.number(count));
}

Code print_fits(const Symbols& symbols, const Lanes& lanes) {
  std::vector<std::string> tests = {symbols.condition(lanes.conditions)};
  std::vector<std::string> pointers;
  std::ranges::transform(lanes.aligned, std::back_inserter(pointers),
                         [&](const Buffer* buffer) { return "problem." + symbols.buffers.at(buffer); });
  tests.push_back(pointers.empty() ? "" : fmt::format("are_aligned({})", fmt::join(pointers, ", ")));
  std::erase(tests, "");
  const std::string all = tests.empty() ? "true" : fmt::format("{}", fmt::join(tests, " && "));
  return Code().function("static bool fits(const Problem& problem)", all);
}

void print_stores(Body& body, Expr lane, std::vector<Store> stores, bool deferred) {
  std::vector<std::function<void()>> writes;
  for (Store& store : stores) {
    const std::string name = store.buffer->name;
    const auto has_lanes = [&](Expr e) { return lane.defined() && depends_on(e, lane); };
    if (store.vector_start.defined()) {
      const std::string values = body.gather_lanes(store.value, name + "_lanes");
      const std::string offset = body.settle(store.vector_start, name + "_offset");
      const std::string guard = body.settle(store.guard, "is_written");
      writes.emplace_back([=, &body, buffer = store.buffer] {
        const auto write = [&] {
          body.code().line("store_lanes<kWidth>({} + {}, {});", body.pointer(buffer, true), offset, values);
        };
        if (guard == "true") {
          write();
        } else {
          body.block("if (" + guard + ")", write);
        }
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
        *e = lane_of(array, lane);
      } else if (!has_lanes(*e) && deferred) {
        body.settle(*e, wish);
      }
    }
    writes.emplace_back([=, &body] {
      if (is_each) {
        body.for_lanes([&] { body.store(store); });
      } else {
        body.store(store);
      }
    });
  }
  const auto write_all = [&] {
    for (const auto& write : writes) {
      write();
    }
  };
  if (deferred) {
    body.block("return [=]", write_all, "};");
  } else {
    write_all();
  }
}

}  // namespace plugsmith::compiler
