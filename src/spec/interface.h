// What the user's functions receive, as C++ types: shared by the printers of the header, the glue and the skeleton.
#pragma once

#include "compiler/print/code.h"
#include "spec/spec.h"

namespace plugsmith::spec {

/// One member of Arguments.
struct Member {
  std::string type;
  std::string name;
  std::string value;  ///< Its initialiser in the glue
  std::string remark = {};
};

class Interface {
 public:
  explicit Interface(const Spec& spec);

  /// The parameters of Arguments' template: one for each way in which a type varies, and at least one.
  std::vector<std::string> parameters() const;
  std::vector<std::string> arguments(const Combination& combination) const;

  /// One for each instance of that template.
  std::vector<Combination> distinct_combinations() const;

  std::vector<Member> members() const;

  /// Outputs whose data-dependent extent is not the outermost. The user fills a workspace buffer, which is then packed.
  const std::vector<int>& padded() const { return padded_; }

 private:
  // Positions count through the inputs and the outputs.
  std::vector<DataType> column(size_t position) const;
  std::string element_type(size_t position) const;
  Member tensor_member(size_t position) const;

  const Spec& spec_;
  std::vector<size_t> varying_;  ///< A position for each parameter
  std::vector<int> padded_;
};

std::string cpp_type(const Value& value);

/// The header that the user's file includes.
compiler::Code print_arguments(const Spec& spec);

}  // namespace plugsmith::spec
