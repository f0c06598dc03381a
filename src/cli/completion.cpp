#include "cli/completion.h"

#include "base/text.h"

namespace plugsmith::cli {
namespace {

constexpr const char* kBash = R"sh(_plugsmith() {
  mapfile -t COMPREPLY < <("$1" __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _plugsmith plugsmith
)sh";

constexpr const char* kZsh = R"sh(_plugsmith() {
  local -a found=(${(f)"$("$words[1]" __complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -a found; else _files; fi
}
compdef _plugsmith plugsmith
)sh";

constexpr const char* kFish = R"sh(function __plugsmith_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    plugsmith __complete $words[2..] "$current" 2>/dev/null | string match -r '.+'; or __fish_complete_path "$current"
end
complete -c plugsmith -f -a '(__plugsmith_complete)'
)sh";

/// CLI11 writes them in the name of the type: "TEXT:{auto,gpu,cpu}".
std::vector<std::string> choices_of(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  const size_t open = type.find('{');
  return open == std::string::npos ? std::vector<std::string>()
                                   : split(type.substr(open + 1, type.find('}') - open - 1), ',');
}

std::vector<const CLI::App*> visible_commands(const CLI::App& parent) {
  return parent.get_subcommands([](const CLI::App* command) { return !command->get_group().empty(); });
}

std::vector<std::string> candidates(const CLI::App& command, const std::string& previous, const std::string& word) {
  const CLI::Option* flag = previous.starts_with('-') ? command.get_option_no_throw(previous) : nullptr;
  if (flag != nullptr && flag->get_items_expected_min() > 0) {
    return choices_of(*flag);
  }
  std::vector<std::string> all;
  for (const CLI::Option* option : command.get_options()) {
    if (word.starts_with('-')) {
      for (const std::string& name : option->get_lnames()) {
        all.push_back("--" + name);
      }
    } else if (option->get_positional()) {
      std::ranges::move(choices_of(*option), std::back_inserter(all));
    }
  }
  std::ranges::transform(visible_commands(command), std::back_inserter(all), &CLI::App::get_name);
  return all;
}

}  // namespace

std::string completion_script(const std::string& shell) {
  return shell == "bash" ? kBash : shell == "zsh" ? kZsh : kFish;
}

std::vector<std::string> complete(const CLI::App& app, const std::vector<std::string>& words) {
  const CLI::App* command = &app;
  std::string previous;
  for (size_t index = 0; index + 1 < words.size(); ++index) {
    const auto commands = visible_commands(*command);
    const auto named = std::ranges::find(commands, words[index], &CLI::App::get_name);
    command = named != commands.end() ? *named : command;
    previous = words[index] == "=" ? previous : words[index];  // bash splits --flag=value in three.
  }
  const std::string word = words.empty() || words.back() == "=" ? "" : words.back();
  std::vector<std::string> found = candidates(*command, previous, word);
  std::erase_if(found, [&](const std::string& candidate) { return !candidate.starts_with(word); });
  return found;
}

}  // namespace plugsmith::cli
