// The commands that look for faults: check, of a folder or of any library, and replay.
#include "pipeline/check.h"

#include <dlfcn.h>
#include <unistd.h>

#include "base/process.h"
#include "checks/saved.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "pipeline/verdict.h"
#include "report/html.h"
#include "report/json.h"
#include "report/text.h"

namespace plugsmith::cli {
namespace {

int conclude(const Arguments& arguments, const checks::Result& result) {
  if (!arguments.html.empty()) {
    write_file(fs::absolute(arguments.html), report::check_html(result, arguments.subject));
  }
  const int status = exit_status(arguments, result);
  const std::string text =
      report::check_text(result) + (status == pipeline::kUnchecked ? report::unchecked_text(result) : "");
  show(arguments.json ? dump(report::check_json(result, status == 0), 2) + "\n" : text);
  return status;
}

/// A library that was compiled with AddressSanitizer only loads into a program that began with its runtime.
void start_again_for(const std::vector<fs::path>& libraries, const Arguments& arguments) {
  for (const fs::path& library : libraries) {
    const std::string runtime = runtime::read_image(library).find_needed("libasan.");
    if (!runtime.empty() && dlsym(RTLD_DEFAULT, "__asan_init") == nullptr && environment("LD_PRELOAD") != runtime) {
      setenv("LD_PRELOAD", runtime.c_str(), 1);
      setenv("ASAN_OPTIONS", "detect_leaks=0", 0);
      execv("/proc/self/exe", arguments.words);
    }
    if (!runtime.empty()) {
      unsetenv("LD_PRELOAD");  // Python and the compilers do without it.
    }
  }
}

int list_creators(const Arguments& arguments) {
  const Json creators = runtime::describe_creators(arguments.subject);
  const runtime::Image image = runtime::read_image(arguments.subject);
  const Json listing = {{"passed", true},
                        {"findings", Json::array()},
                        {"creators", creators},
                        {"gpu_code", image.code_text()},
                        {"uses_cuda", image.uses_cuda}};
  fmt::print("{}", arguments.json ? dump(listing, 2) + "\n" : report::library_text(listing));
  return 0;
}

}  // namespace

int check(const Arguments& arguments) {
  pipeline::CheckOptions how = arguments.check;
  const bool is_bare = how.model.empty() && how.expect.empty() && how.reference.empty() && !how.sanitize &&
                       arguments.specs.empty() && arguments.inputs.empty() && arguments.html.empty() &&
                       arguments.engine.empty();
  if (is_bare && pipeline::is_library(arguments.subject)) {
    start_again_for({arguments.subject}, arguments);
    return list_creators(arguments);
  }
  how.before_loading = [&](const std::vector<fs::path>& libraries) { start_again_for(libraries, arguments); };
  pipeline::Options options = arguments;
  options.checks.timings = !arguments.html.empty();
  return conclude(arguments, pipeline::check(arguments.subject, options, how));
}

int replay(const Arguments& arguments) {
  checks::Saved saved(arguments.subject);
  if (arguments.debug && saved.sources.empty()) {
    throw Error(
        "--debug compiles an output folder's sources, but this case is of another library; compile that with -g "
        "yourself");
  }
  if (arguments.debug) {
    saved.setup.libraries.at(0) =
        pipeline::compile_for_debugging(saved.sources, saved.setup.on_gpu, project::Purpose::kDebug);
  } else if (!arguments.plugins.empty()) {
    saved.setup.libraries.assign(arguments.plugins.begin(), arguments.plugins.end());
  }
  start_again_for(saved.setup.libraries, arguments);
  if (arguments.bare) {
    checks::replay_bare(saved);
    return 0;
  }
  return conclude(arguments, checks::replay(saved, plan::built_in_registry().operators, arguments.checks));
}

}  // namespace plugsmith::cli
