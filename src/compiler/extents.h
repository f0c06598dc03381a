// What a region's lowering says of its inputs' extents, for those who make up inputs.
#pragma once

#include <memory>

#include "compiler/compile.h"

namespace plugsmith::compiler {

struct InputAxis {
  int input;
  int axis;

  auto operator<=>(const InputAxis&) const = default;
};

/// An input's extent equals another's, or else a number.
struct ExtentTie {
  InputAxis axis;
  std::optional<InputAxis> other;
  int64_t number = 0;
  bool is_required = true;  ///< Else the plugin has a special version for when it holds, and broadcasts otherwise.
};

/// It holds an Arena, so those that are made after it must end before it.
class ExtentAnalysis {
 public:
  explicit ExtentAnalysis(const Region& region);
  ExtentAnalysis(const ExtentAnalysis&) = delete;
  ExtentAnalysis& operator=(const ExtentAnalysis&) = delete;
  ~ExtentAnalysis();

  const std::vector<ExtentTie>& ties() const { return ties_; }

  /// An estimate for inputs of these shapes: the elements that the largest stage visits.
  double work(const std::vector<model::Extents>& inputs) const;

 private:
  struct Lowered;

  std::unique_ptr<Lowered> lowered_;
  std::vector<ExtentTie> ties_;
};

}  // namespace plugsmith::compiler
