// The result of the checks as a page.
#pragma once

#include "checks/result.h"

namespace plugsmith::report {

std::string check_html(const checks::Result& result, const std::string& subject);

}  // namespace plugsmith::report
