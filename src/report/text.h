// Results for people.
#pragma once

#include <string>

#include "base/json.h"
#include "checks/result.h"
#include "project/readme.h"

namespace plugsmith::report {

std::string scan_text(const plan::Plan& plan, const fs::path& model);

/// What was replaced and why, and what was not.
std::string plan_text(const plan::Plan& plan);

std::string check_text(const checks::Result& check);

/// Why the exit status is 3.
std::string unchecked_text(const checks::Result& check);

/// The command that makes a saved case's checks again, in one process.
std::string replay_command(const checks::Finding& finding);

/// What `check` says of a library without a model.
std::string library_text(const Json& listing);

/// What an output folder has.
enum class Library { kNone, kEmulatorOnly, kGpu };

/// How to load the result.
std::string usage_text(const fs::path& folder, Library library, const project::TrtexecLine& line,
                       const target::Target& target);

}  // namespace plugsmith::report
