// The user's own TensorRT, through its Python bindings. It runs in a worker of its own, because it may abort.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "host/inputs.h"

namespace plugsmith::host {

/// An ONNX file, and the plugin libraries that it needs.
struct Network {
  fs::path model;
  std::vector<fs::path> libraries;
};

struct Profile {
  std::array<InputShapes, 3> shapes;  ///< The minimum, the optimum and the maximum
  Arrays values;                      ///< Of the inputs that may be shapes themselves

  /// For those inputs, and no others.
  static Profile of(const Arrays& inputs);

  /// Whether it has the input, and the extents are from its minimum to its maximum.
  bool holds(const std::string& input, const model::Extents& extents) const;
};

/// Whatever it cannot do is an Error.
class TensorRt {
 public:
  struct Installation {
    std::string package;  ///< Or the library, if there are no bindings
    std::string version;
    bool builds = false;  ///< It has a parser and a builder.
    bool is_rtx = false;
  };

  /// TensorRT-RTX has release numbers of its own.
  std::optional<Installation> find(bool rtx_too = true);

  /// An Error for `flag`, unless the installation builds.
  Installation expect_builder(const std::string& flag);

  /// What the parser says: {"tensorrt", "accepted", "errors": [{"name", "op_type", "reason"}]}.
  Json parse(const Network& network);

  void build(const Network& network, const Profile& profile, const fs::path& engine);
  Arrays run(const fs::path& engine, const std::vector<fs::path>& libraries, const Arrays& inputs);

 private:
  Python python_;
};

}  // namespace plugsmith::host
