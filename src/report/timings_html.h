// What `bench` has measured, as a page.
#pragma once

#include "report/timings.h"

namespace plugsmith::report {

std::string timings_html(const Timings& timings, const std::string& subject);

}  // namespace plugsmith::report
