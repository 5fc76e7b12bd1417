// The `verbena` command line. This is the only file that includes CLI11, which is slow to compile.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>
#include <span>
#include <string>
#include <vector>

#include "cli/launch.h"
#include "core/config.h"
#include "core/options.h"
#include "core/spelling.h"

namespace verbena::cli {
namespace {

using Words = std::vector<std::string>;

// As for env(1), so that a script can tell our failures from those of the program.
enum ExitStatus : int { kOurFailure = 125, kCannotExecute = 126, kNotFound = 127 };

class HelpFormatter : public CLI::Formatter {
 public:
  HelpFormatter() { column_width(22); }

  std::string make_usage(const CLI::App* app, std::string name) const override {
    if (app->get_name() != "run") return Formatter::make_usage(app, name);
    return text("Usage: {} [OPTIONS] [--] COMMAND [ARGUMENT...]\n", name);
  }
};

void add_options(CLI::App& subcommand) {
  std::string variables;
  for (const Option& option : options()) {
    const std::string help(option.help);
    CLI::Option* added = option.is_switch() ? subcommand.add_flag(option.flag(), help)
                                            : subcommand.add_option(option.flag(), help);
    added->type_name(std::string(option.placeholder))->take_last();
    variables += ' ' + option.variable();
  }
  subcommand.footer("Each option is also a variable, which the option overrides:\n " + variables);
}

void describe(CLI::App& app) {
  app.formatter(std::make_shared<HelpFormatter>());
  app.set_version_flag("--version", "verbena " VERBENA_VERSION, "Print the version and exit");
  app.require_subcommand(1);
  add_options(*app.add_subcommand("run", "Run a program on the software device"));
  add_options(*app.add_subcommand("demo", "Move data between two processes, check it and time it"));
}

Failure unknown_word(const CLI::App& app, const std::string& word) {
  Words known;
  for (const CLI::Option* option : app.get_options()) known.push_back(option->get_name());
  for (const CLI::App* subcommand : app.get_subcommands(nullptr)) {
    known.push_back(subcommand->get_name());
  }
  return fail(EINVAL, "unknown {} {}; the nearest is {}",
              word.starts_with('-') ? "option" : "subcommand", quote(word), nearest(word, known));
}

struct Arguments {
  Words ours;
  Words command;
};

// CLI11 never sees the user's command: it would act on a "--" in it and split a word like "[a,b]".
Result<Arguments> separate(const CLI::App& top, std::span<const std::string> words) {
  const CLI::App* app = &top;
  auto next = words.begin();
  while (next != words.end() && *next != "--" && (app == &top || next->starts_with('-'))) {
    const std::string& word = *next++;
    if (!word.starts_with('-')) {
      const auto named = top.get_subcommands([&](auto* each) { return each->check_name(word); });
      if (named.empty()) return unknown_word(top, word);
      app = named.front();
      continue;
    }
    const std::string flag = word.substr(0, word.find('='));
    const CLI::Option* option = app->get_option_no_throw(flag);
    if (option == nullptr) return unknown_word(*app, flag);
    if (option->get_expected_min() == 0) continue;
    if (word == flag + '=' || (word == flag && (next == words.end() || *next == "--"))) {
      return fail(EINVAL, "{} needs a value: {} {}", flag, flag, option->get_type_name());
    }
    if (word == flag) ++next;
  }
  const bool at_separator = next != words.end() && *next == "--";
  return Arguments{{words.begin(), next}, {at_separator ? next + 1 : next, words.end()}};
}

// Options reach the library as variables, and so reach every process that the program starts.
Result<void> export_options(const CLI::App& subcommand) {
  for (const Option& option : options()) {
    const Words& values = subcommand.get_option(option.flag())->results();
    for (const std::string& value : values) {
      Config checked;
      VERBENA_TRY(option.set(option.flag(), value, checked));
      VERBENA_TRY(set_variable(option.variable(), value));
    }
  }
  // A mistake in a variable is better told now than when the program first opens a device.
  VERBENA_TRY(config_from_environment());
  return {};
}

// Sets up the environment and returns the command to execute in it.
Result<Words> prepare(const CLI::App& subcommand, Words command) {
  Result<std::string> directory = library_directory();
  if (!directory) return pass_on(directory);
  if (subcommand.get_name() == "demo") {
    if (!command.empty()) return fail(EINVAL, "demo takes no argument: {}", quote(command.front()));
    command = {*directory + "/verbena-demo"};
  }
  if (command.empty())
    return fail(EINVAL, "run needs a command, as in: verbena run -- ibv_devinfo");
  VERBENA_TRY(export_options(subcommand));
  VERBENA_TRY(select_libraries(*directory));
  return command;
}

int complain(std::string_view reason, int status = kOurFailure) {
  std::cerr << "verbena: " << reason << '\n';
  return status;
}

int run(const Words& words) {
  CLI::App app("RDMA in user space, with no adapter, kernel module or privilege.", "verbena");
  describe(app);
  if (words.empty()) {
    std::cerr << app.help();
    return kOurFailure;
  }

  Result<Arguments> arguments = separate(app, words);
  if (!arguments) return complain(arguments.error().reason);
  try {
    app.parse(Words(arguments->ours.rbegin(), arguments->ours.rend()));  // It pops from the back.
  } catch (const CLI::Success& request) {
    return app.exit(request);
  }

  Result<Words> command = prepare(*app.get_subcommands().front(), std::move(arguments->command));
  if (!command) return complain(command.error().reason);
  const Error error = execute(std::move(*command));
  return complain(error.reason, error.code == ENOENT ? kNotFound : kCannotExecute);
}

}  // namespace
}  // namespace verbena::cli

int main(int argc, char** argv) try {
  return verbena::cli::run({argv + std::min(argc, 1), argv + argc});
} catch (const std::exception& error) {
  return verbena::cli::complain(error.what());
}
