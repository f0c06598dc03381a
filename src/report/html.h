// The result of the checks as one page, which needs no other file and no script.
#pragma once

#include "checks/result.h"

namespace plugsmith::report {

std::string check_html(const checks::Result& result, const std::string& subject);

}  // namespace plugsmith::report
