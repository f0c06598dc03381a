// A plugin as the rewired model and the library see it, whoever wrote its kernels.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "operator/port.h"
#include "plugsmith/attribute.h"

namespace plugsmith::op {

/// What a node gets in TensorRT's place.
enum class Remedy { kNone, kTuned, kGenerated, kSpec, kRewrite, kNative };

struct PluginType {
  std::string name;
  std::string version;
  std::string folder;            ///< The name of its sources, and of its C++ namespace
  std::string type;              ///< The operator struct in FOLDER/op.h. A plugin with a `source` has none.
  Remedy kind = Remedy::kTuned;  ///< What reports call it

  bool operator==(const PluginType&) const = default;
};

class Implementation {
 public:
  virtual ~Implementation() = default;

  virtual PluginType plugin() const = 0;

  /// The fields that its node gives the plugin. They point into this object.
  virtual std::vector<Attribute> attributes() { return {}; }

  /// The file that defines the plugin under this name, unless an operator struct does.
  /// `combinations` are those that any of its nodes offers.
  virtual std::string source(const std::string& /*name*/, const std::set<std::string>& /*combinations*/) const {
    return "";
  }

  /// The switches that its node needs of those in the files variants.h, without their "kHas".
  virtual std::vector<std::string> variants(const Boundary& /*boundary*/) const { return {}; }

  /// The steps by which that source came about, for a reader.
  virtual std::string dump_ir() const { return ""; }
};

}  // namespace plugsmith::op
