// Parses the arguments, runs the chosen subcommand, and turns an exception into one line and a status.

#include <CLI/CLI.hpp>
#include <cstdio>
#include <cstring>

#include "cli/help.h"
#include "cli/subcommands.h"
#include "formats/error.h"
#include "formats/version.h"

namespace heapscape::cli {
namespace {

using Words = std::vector<std::string>;

void addParameter(CLI::App& app, const Parameter& parameter) {
    if (parameter.isFlag()) {
        app.add_flag(parameter.names, *std::get<bool*>(parameter.value));
        return;
    }
    CLI::Option* option = nullptr;
    if (parameter.repeats()) {
        option = app.add_option(parameter.names, *std::get<Words*>(parameter.value));
        parameter.isOption() ? option->allow_extra_args(false) : option->expected(1, parameter.most);
    } else {
        option = app.add_option(parameter.names, *std::get<std::string*>(parameter.value));
    }
    option->type_name(parameter.placeholder)->required(parameter.required);
    // An unset shell variable must not pass for leaving the option out.
    if (parameter.isOption())
        option->check(
            [](const std::string& value) { return std::string(value.empty() ? "its value is empty" : ""); });
    if (!parameter.choices.empty()) option->check(CLI::IsMember(parameter.choices));
}

// Sets the command's values. CLI11 takes the words in reverse.
void parse(const Command& command, const Words& words) {
    CLI::App app;
    for (const Parameter& parameter : command.parameters()) addParameter(app, parameter);
    if (command.programWords() == nullptr) return app.parse(Words(words.rbegin(), words.rend()));

    // CLI11 never sees what follows "--": it would split a word such as "[a,b]", and obey a second "--".
    const auto dashes = std::ranges::find(words, "--");
    app.prefix_command()->parse(Words(std::reverse_iterator(dashes), words.rend()));
    Words& program = *command.programWords() = app.remaining();
    if (!program.empty() && program.front().starts_with('-')) throw CLI::ExtrasError({program.front()});
    program.insert(program.end(), program.empty() && dashes != words.end() ? dashes + 1 : dashes,
                   words.end());
    if (program.empty() && command.needsProgram()) throw CLI::RequiredError("A program");
}

int print(const std::string& text) {
    std::fputs(text.c_str(), stdout);
    return kSuccess;
}

int runCommand(const Command& command, const Words& words) {
    const std::string help = helpOf(command);  // before the words replace the defaults
    try {
        parse(command, words);
    } catch (const CLI::CallForHelp&) {
        return print(help);
    } catch (const CLI::ParseError& error) {
        say(std::string(error.what()) + "; see `heapscape " + command.name() + " --help`");
        return kUsage;
    }
    return command.act();
}

int run(const Words& words) {
    const std::vector<Command> commands = subcommands();
    if (words.empty()) {
        std::fputs(overviewHelp(commands).c_str(), stderr);
        return kUsage;
    }
    if (words[0] == "--version") return print(std::string("heapscape ") + kVersion + "\n");
    const bool wantsHelp = words[0] == "--help" || words[0] == "-h" || words[0] == "help";
    if (wantsHelp && words.size() == 1) return print(overviewHelp(commands));
    const std::string& name = words[wantsHelp ? 1 : 0];
    const auto command = std::ranges::find(commands, name, &Command::name);
    if (command == commands.end()) {
        say("'" + name + "' is not a command; `heapscape --help` lists them");
        return kUsage;
    }
    return wantsHelp ? print(helpOf(*command)) : runCommand(*command, Words(words.begin() + 1, words.end()));
}

}  // namespace
}  // namespace heapscape::cli

int main(int argc, char** argv) {
    using namespace heapscape;
    try {
        const int status = cli::run({argv + 1, argv + argc});
        if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
            throw Error("standard output", std::strerror(errno), "send it somewhere that can be written");
        }
        return status;
    } catch (const std::bad_alloc&) {
        cli::say("out of memory; raise the limit, or use a machine with more");
    } catch (const std::exception& error) {
        cli::say(error.what());
    }
    return cli::kFailure;
}
