#include "compiler/print/code.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"

namespace plugsmith::compiler {
namespace {

constexpr size_t kColumns = 120;

/// What generated code calls or declares.
constexpr std::string_view kTaken =
    "are_aligned are_small bit_cast call ceil_div check check_ranks choose combine_atomically enqueue equal extents "
    "fails fits floor_div floor_mod floor_quotient floor_remainder given_extent integer_power item items lane less "
    "load_if load_lanes load_streaming max maximum min minimum misfit narrow normal_cdf number place plan "
    "problem quotient random_uniform repeat row rows run run_draw saturated shapes shift_left shift_right signature "
    "store_lanes stream to_integer truncated_remainder wanted workspace "
    "Call Definition Dim Extents Half Index Lanes Maximum Minimum Place Problem Product Radix Row Shape Shapes Status "
    "Sum";

bool is_taken(const std::string& name) {
  static const std::vector<std::string> taken = plugsmith::split(kTaken, ' ');
  return is_reserved_in_cpp(name) || std::ranges::count(taken, name) > 0;
}

/// The last part of a path such as "/encoder/Add_output_0", in lower case.
std::string identifier_of(std::string_view wish) {
  constexpr size_t kLongest = 24;
  if (wish.ends_with("_output_0")) {
    wish.remove_suffix(9);
  }
  const size_t part = wish.substr(0, std::max<size_t>(wish.size(), 3) - 3).find_last_of("/:");
  std::string name;
  char before = 0;
  for (const char character : wish.substr(part == std::string::npos ? 0 : part + 1)) {
    const bool is_plain = character > 0 && std::isalnum(character) != 0;
    const bool starts_word = is_plain && std::isupper(character) != 0 && before > 0 && std::islower(before) != 0;
    name += (!is_plain || starts_word) && !name.empty() && name.back() != '_' ? "_" : "";
    name += is_plain ? lower_case({character}) : "";
    before = character;
  }
  if (name.size() > kLongest) {
    name.erase(0, std::min(name.find('_', name.size() - kLongest), name.size() - kLongest / 2) + 1);
  }
  name.erase(name.find_last_not_of('_') + 1);
  name.erase(0, name.find_first_not_of('_'));
  // The C library has macros with these prefixes, and types with that suffix.
  const bool is_risky = name.starts_with("si_") || name.starts_with("sa_") || name.starts_with("sigev_") ||
                        name.starts_with("st_") || name.ends_with("_t");
  if (name.empty()) {
    return "tensor";
  }
  if (std::isdigit(name[0]) != 0) {
    return "tensor_" + name;
  }
  return is_risky ? name + "0" : name;
}

/// The last space before the margin, outside strings, among those in the fewest parentheses.
size_t break_point(const std::string& line, size_t from) {
  constexpr std::string_view kSigns = ",?:|&=+-*";  // The loosest first
  size_t best = std::string::npos;
  int best_depth = INT32_MAX;
  int depth = 0;
  bool quoted = false;
  for (size_t at = 1; at < line.size() && (at <= kColumns || best == std::string::npos); ++at) {
    quoted = quoted != (line[at] == '"' && line[at - 1] != '\\');
    if (!quoted && line[at - 1] != ' ') {
      depth += std::string_view("([{<").find(line[at]) != std::string::npos ? 1 : 0;
      depth -= std::string_view(")]}>").find(line[at]) != std::string::npos ? 1 : 0;
    }
    const int rank = 16 * depth + static_cast<int>(kSigns.find(line[at - 1])) + (at < kColumns / 2 ? 1000 : 0);
    if (!quoted && line[at] == ' ' && at > from && kSigns.find(line[at - 1]) != std::string::npos &&
        rank <= best_depth) {
      best = at;
      best_depth = rank;
    }
  }
  return best;
}

}  // namespace

Code& Code::function(const std::string& signature, const std::string& value) {
  const bool is_short = signature.size() + value.size() + 16 <= kColumns;
  return is_short ? line("{} {{ return {}; }}", signature, value)
                  : line("{} {{", signature).line("return {};", value).line("}}");
}

Code& Code::blank() {
  lines_.emplace_back();
  return *this;
}

Code& Code::add(const Code& other) {
  lines_.insert(lines_.end(), other.lines_.begin(), other.lines_.end());
  return *this;
}

std::string Code::text() const {
  std::string text;
  size_t depth = 0;
  for (const std::string& own : lines_) {
    const bool is_prose = own.starts_with("//") || own.starts_with('#') || own.starts_with("namespace ") ||
                          own.starts_with("}  // namespace");
    depth -= own.starts_with('}') && !is_prose ? 1 : 0;
    const size_t indent = 2 * depth + (own.starts_with(": ") ? 4 : 0);
    std::string line = own.empty() ? own : std::string(indent, ' ') + own;
    while (line.size() > kColumns && !is_prose && break_point(line, indent + 8) != std::string::npos) {
      const size_t at = break_point(line, indent + 8);
      text += line.substr(0, at) + "\n";
      line = std::string(indent + (own.starts_with(": ") ? 2 : 4), ' ') + line.substr(at + 1);
    }
    text += own.empty() && (text.ends_with("\n\n") || text.ends_with("{\n")) && depth > 0 ? "" : line + "\n";
    depth += own.ends_with('{') && !is_prose ? 1 : 0;
  }
  return text;
}

std::string Names::fresh(std::string_view wish) { return claim_name(used_, identifier_of(wish), is_taken); }

std::string Names::fresh_type(std::string_view wish) {
  constexpr size_t kLongest = 40;
  std::string name;
  std::ranges::copy_if(wish.substr(wish.size() - std::min(wish.size(), kLongest)), std::back_inserter(name),
                       [](char c) { return c > 0 && std::isalnum(c) != 0; });
  name.erase(0, name.find_first_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ"));
  return claim_name(used_, name.empty() || is_taken(name) ? name + "Kernel" : name, is_taken, "");
}

std::string print_signature(const Signature& signature) {
  const auto print_types = [](const std::vector<DataType>& types) {
    std::vector<std::string> names;
    for (const DataType type : types) {
      std::string name = name_of(type);
      std::transform(name.begin(), name.begin() + (type == DataType::kBFloat16 ? 2 : 1), name.begin(), ::toupper);
      names.push_back("DataType::k" + name);
    }
    return fmt::format("{{{}}}", fmt::join(names, ", "));
  };
  std::vector<std::string> lists = {print_types(signature.inputs), print_types(signature.outputs)};
  if (std::ranges::count(signature.formats, Format::kLinear) < std::ssize(signature.formats)) {
    std::vector<std::string> formats;
    std::ranges::transform(signature.formats, std::back_inserter(formats),
                           [](Format one) { return fmt::format("Format{{{}}}", static_cast<int>(one)); });
    lists.push_back(fmt::format("{{{}}}", fmt::join(formats, ", ")));
  }
  return fmt::format("{{{}}}", fmt::join(lists, ", "));
}

Text infix(const Text& a, std::string_view sign, const Text& b, Precedence level) {
  auto least = static_cast<Precedence>(static_cast<int>(level) + 1);
  // Mixed logic and bit operations get parentheses that C++ does not need, but readers do.
  if (level == Precedence::kBits) {
    least = Precedence::kUnary;
  } else if (level == Precedence::kOr) {
    least = Precedence::kCompare;
  }
  const bool chains = a.precedence == level && level != Precedence::kBits && level != Precedence::kCompare;
  const bool is_logic = level <= Precedence::kAnd && b.precedence == level;
  return {fmt::format("{} {} {}", chains ? a.text : a.within(least), sign, is_logic ? b.text : b.within(least)), level};
}

}  // namespace plugsmith::compiler
