#include "base/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdio>
#include <numeric>
#include <utility>

namespace plugsmith {

std::string escape(std::string_view text) {
  std::string escaped;
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    if (byte < 0x20 || byte == 0x7f) {
      escaped += fmt::format("\\x{:02x}", byte);
    } else {
      escaped += character == '"' || character == '\\' ? "\\" : "";
      escaped += character;
    }
  }
  return escaped;
}

std::string quote(std::string_view text) { return '"' + escape(text) + '"'; }

std::string quote_all(const std::vector<std::string>& texts) {
  constexpr size_t kMostShown = 8;
  std::string list;
  for (size_t index = 0; index < std::min(texts.size(), kMostShown); ++index) {
    list += (index == 0 ? "" : ", ") + quote(texts[index]);
  }
  if (texts.size() > kMostShown) {
    list += fmt::format(" and {} more", texts.size() - kMostShown);
  }
  return texts.empty() ? "none" : list;
}

std::string shell_word(std::string_view text) {
  const auto plain = [](unsigned char byte) {
    return std::isalnum(byte) != 0 || std::string_view("_-./=:,+@").find(static_cast<char>(byte)) != std::string::npos;
  };
  if (!text.empty() && std::all_of(text.begin(), text.end(), plain)) {
    return std::string(text);
  }
  std::string word = "'";
  for (const char character : text) {
    word += character == '\'' ? std::string("'\\''") : std::string(1, character);
  }
  return word + "'";
}

// Octal escapes, unlike hexadecimal ones, cannot swallow the next character.
std::string cpp_literal(std::string_view text) {
  std::string literal;
  for (const char character : text) {
    const bool plain =
        character >= ' ' && character <= '~' && character != '"' && character != '\\' && character != '?';
    literal += plain ? std::string(1, character) : fmt::format("\\{:03o}", static_cast<unsigned char>(character));
  }
  return '"' + literal + '"';
}

std::string count_of(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

bool is_reserved_in_cpp(const std::string& name) {
  static const std::vector<std::string> reserved = split(
      "alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class "
      "compl concept const const_cast consteval constexpr constinit continue co_await co_return co_yield decltype "
      "default delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline "
      "int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public register "
      "reinterpret_cast requires return short signed sizeof static static_assert static_cast struct switch template "
      "this thread_local throw true try typedef typeid typename typeof union unsigned using virtual void volatile "
      "wchar_t while xor xor_eq errno stdin stdout stderr linux unix i386 math_errhandling sched_priority std "
      "plugsmith int32_t int64_t EOF NULL NAN INFINITY",
      ' ');
  return std::ranges::count(reserved, name) > 0;
}

std::string trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\n"), text.size()));
  return std::string(text.substr(0, text.find_last_not_of(" \t\n") + 1));
}

std::string nearest_word(const std::string& word, const std::vector<std::string>& candidates) {
  const std::string own = lower_case(word.substr(0, 64));
  std::string nearest;
  size_t least = std::max<size_t>(own.size() / 3, 1) + 2;
  for (const std::string& candidate : candidates) {
    std::vector<size_t> edits(own.size() + 1);  // To each prefix of the word, from as much of the candidate as is read
    std::iota(edits.begin(), edits.end(), 0);
    for (const char character : lower_case(candidate)) {
      for (size_t at = 1, diagonal = edits[0]++; at <= own.size(); ++at) {
        const size_t kept = diagonal + (own[at - 1] == character ? 0 : 1);
        diagonal = std::exchange(edits[at], std::min({kept, edits[at] + 1, edits[at - 1] + 1}));
      }
    }
    if (edits.back() == 2 && std::ranges::is_permutation(own, lower_case(candidate))) {
      edits.back() = 1;  // Two letters are swapped.
    }
    if (edits.back() < std::min(least, own.size())) {
      least = edits.back();
      nearest = candidate;
    }
  }
  return nearest;
}

std::string lower_case(std::string text) {
  std::transform(text.begin(), text.end(), text.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return text;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    parts.emplace_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

std::optional<int64_t> parse_integer(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

void note(std::string_view line) { fmt::print(stderr, "{}\n", line); }

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at = 0; (at = text.find(from)) != std::string_view::npos; text.remove_prefix(at + from.size())) {
    result.append(text.substr(0, at)).append(to);
  }
  return result.append(text);
}

std::string claim_name(std::set<std::string>& used, const std::string& stem, bool (*is_barred)(const std::string&),
                       std::string_view separator) {
  std::string name = stem;
  for (int suffix = 2; (is_barred != nullptr && is_barred(name)) || !used.insert(name).second; ++suffix) {
    name = fmt::format("{}{}{}", stem, separator, suffix);
  }
  return name;
}

}  // namespace plugsmith
