#include <filesystem>
#include <fstream>

#include "cli/reference/reference.h"
#include "cli/subcommands.h"

int main(int argc, char** argv) {
    using namespace heapscape::cli;
    if (argc != 2) {
        say("give the `share` folder to write the man pages and completions in");
        return kUsage;
    }
    int status = kSuccess;
    const auto write = [&](const std::string& name, const std::string& text) {
        const std::filesystem::path path = std::filesystem::path(argv[1]) / name;
        std::filesystem::create_directories(path.parent_path());
        if (std::ofstream(path) << text << std::flush) return;
        say(path.string() + ": it cannot be written");
        status = kFailure;
    };
    const std::vector<Command> commands = subcommands();
    write("man/man1/heapscape.1", overviewManPage(commands));
    for (const Command& command : commands)
        write("man/man1/heapscape-" + command.name() + ".1", manPage(command));
    write("bash-completion/completions/heapscape", bashCompletion(commands));
    write("zsh/site-functions/_heapscape", zshCompletion(commands));
    return status;
}
