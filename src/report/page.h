// An HTML page that needs no other file and no script.
#pragma once

#include <string>

namespace plugsmith::report {

/// Text as it may stand in an element or in a quoted attribute.
std::string html(std::string_view text);

/// `style` adds to the rules that all pages have. `body` is HTML.
std::string page(const std::string& title, std::string_view style, const std::string& body);

}  // namespace plugsmith::report
