// Lines of C++, and the names in them.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/error.h"
#include "plugsmith/operator.h"

namespace plugsmith::compiler {

/// Indents by the braces that lines open and close, and breaks long lines.
class Code {
 public:
  template <class... Arguments>
  Code& line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    lines_.push_back(fmt::format(format, std::forward<Arguments>(arguments)...));
    return *this;
  }

  /// One that only returns a value. It takes one line if that is short.
  Code& function(const std::string& signature, const std::string& value);
  Code& blank();
  Code& add(const Code& other);
  bool empty() const { return lines_.empty(); }
  std::string text() const;

 private:
  std::vector<std::string> lines_;
};

/// Turns a model's names into identifiers that are new, and that nothing in C++, CUDA or the sdk has taken.
class Names {
 public:
  std::string fresh(std::string_view wish);
  std::string fresh_type(std::string_view wish);
  void release(const std::string& name) { used_.erase(name); }

 private:
  std::set<std::string> used_;
};

/// Its initializer in C++. The formats are left out if all are linear.
std::string print_signature(const Signature& signature);

/// C++'s levels, the loosest first.
enum class Precedence { kSelect, kOr, kAnd, kBits, kCompare, kSum, kProduct, kUnary, kAtom };

struct Text {
  std::string text;
  Precedence precedence = Precedence::kAtom;

  /// The text, in parentheses if it binds more loosely than `level`.
  std::string within(Precedence level) const { return precedence < level ? "(" + text + ")" : text; }
};

/// Joins two operands by an operator that groups from the left.
Text infix(const Text& a, std::string_view sign, const Text& b, Precedence level);

}  // namespace plugsmith::compiler
