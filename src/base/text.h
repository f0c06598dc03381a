// Small tools for text, above all for names that come from users' files.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace plugsmith {

/// The text with quotes, backslashes and control characters escaped, so that it stays one harmless line on a terminal.
std::string escape(std::string_view text);

/// The text escaped, and in double quotes.
std::string quote(std::string_view text);

/// The texts quoted, and joined by commas; the tail of a long list is only counted.
std::string quote_all(const std::vector<std::string>& texts);

/// The text as one word for a POSIX shell, for commands that are shown to the user.
std::string shell_word(std::string_view text);

/// The text as a string literal of C++.
std::string cpp_literal(std::string_view text);

/// Whether it is a keyword, or a name that the libraries keep for themselves.
bool is_reserved_in_cpp(const std::string& name);

/// The text without the spaces, tabs and newlines at its ends.
std::string trimmed(std::string_view text);

/// A count with its noun: "1 node", "2 nodes".
std::string count_of(size_t count, std::string_view noun);

/// The candidate that `word` is most likely a misspelling of; empty if none is close.
std::string nearest_word(const std::string& word, const std::vector<std::string>& candidates);

/// The text with its ASCII letters in lower case.
std::string lower_case(std::string text);

std::vector<std::string> split(std::string_view text, char separator);

/// The whole text as a decimal integer.
std::optional<int64_t> parse_integer(std::string_view text);

/// Writes a line of progress, or a warning, to standard error.
void note(std::string_view line);

std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

/// The stem, or else the first of stem_2, stem_3 and so on that is neither used nor barred. `used` gains it.
std::string claim_name(std::set<std::string>& used, const std::string& stem,
                       bool (*is_barred)(const std::string&) = nullptr, std::string_view separator = "_");

}  // namespace plugsmith
