// Times plugin nodes on the GPU.
#include "checks/check.h"
#include "checks/examine.h"

namespace plugsmith::checks {

Json time_case(const runtime::Plugins& plugins, const Case& test) {
  auto& gpu = dynamic_cast<runtime::Gpu&>(plugins.device());
  runtime::Invocation invocation(plugins, test.node, test.inputs);
  Json row = {
      {"node", test.node.name()}, {"plugin", test.node.op_type()}, {"gpu", gpu.name()}, {"source", test.source}};
  row["inputs"] = describe_all(test.inputs);
  for (const int32_t tactic : invocation.tactics()) {
    invocation.run(tactic);
    const double microseconds = gpu.time([&] { invocation.enqueue(); });
    if (!row.contains("tactic") || microseconds < row["plugsmith_us"].get<double>()) {
      row["tactic"] = tactic;
      row["plugsmith_us"] = microseconds;
    }
  }
  const size_t bytes = invocation.instance.most().bytes();
  row["floor_us"] = gpu.time_copy(bytes);
  row["bytes"] = bytes;
  return row;
}

Json bench(const Subject& subject) {
  return isolate([&] {
    const runtime::Plugins plugins(subject.setup);
    Json rows = Json::array();
    std::set<std::string> timed;
    for_each_case(subject, plugins, {[&](const Case& test) {
                    if (timed.insert(test.node.name()).second) {
                      rows.push_back(time_case(plugins, test));
                    }
                    return true;
                  }});
    return rows;
  });
}

}  // namespace plugsmith::checks
