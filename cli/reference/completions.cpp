#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "cli/reference/reference.h"
#include "formats/allocator_settings.h"
#include "formats/text.h"

namespace heapscape::cli {
namespace {

// What may follow an option: some words, files, both or neither.
struct Values {
    std::string words;
    bool files = false;
};

Values valuesOf(const Parameter& option) {
    const auto words = [](const auto& list) { return fmt::format("{}", fmt::join(list, " ")); };
    const std::string& kind = option.placeholder;
    if (kind == "A") return {words(knownAllocators()), true};
    if (kind == "INSTANT" || kind == "WHEN") return {"start end peak"};
    return {words(option.choices), kind == "FILE" || kind == "FOLDER" || kind.starts_with("OUT")};
}

std::string bashCase(const Command& command) {
    std::string text = fmt::format("    {})\n        case $option in\n", command.name());
    std::string names = "--help";
    for (const Parameter& option : command.parameters()) {
        if (!option.isOption()) continue;
        const std::vector<std::string> spellings = split(option.names, ',');
        names += fmt::format(" {}", fmt::join(spellings, " "));
        if (option.isFlag()) continue;
        const Values values = valuesOf(option);
        text += fmt::format("        {}) words='{}' files={} ;;\n", fmt::join(spellings, " | "), values.words,
                            values.files ? "yes" : "''");
    }
    return text + fmt::format(
                      "        *) if [[ $word == -* ]]; then words='{}'; else files=yes; fi ;;\n"
                      "        esac\n        ;;\n",
                      names);
}

// For a description within single quotes and the brackets of an _arguments specification.
std::string zshText(const std::string& text) {
    std::string escaped;
    for (const char letter : text) {
        if (std::string_view("[]:\\`$").find(letter) != std::string_view::npos) escaped += '\\';
        escaped += letter == '\'' ? "'\\''" : std::string(1, letter);
    }
    return escaped;
}

std::string zshAction(const Values& values) {
    if (values.words.empty()) return values.files ? "_files" : " ";
    if (!values.files) return "(" + values.words + ")";
    return fmt::format(R"zsh( _alternative "names\:name\:({})" files\:file\:_files)zsh", values.words);
}

std::string zshCase(const Command& command) {
    std::vector<std::string> specifications{"'--help[Print the options and an example]'"};
    for (const Parameter& option : command.parameters()) {
        if (!option.isOption()) continue;
        for (const std::string& name : split(option.names, ',')) {
            const char* equals = !option.isFlag() && name.starts_with("--") ? "=" : "";
            const std::string value = option.isFlag() ? "" : ":value:" + zshAction(valuesOf(option));
            specifications.push_back(fmt::format("'{}{}{}[{}]{}'", option.repeats() ? "*" : "", name, equals,
                                                 zshText(option.help), value));
        }
    }
    specifications.emplace_back(command.programWords() != nullptr ? "'*::program:_normal'"
                                                                  : "'*:file:_files'");
    return fmt::format("{})\n    _arguments -S \\\n        {}\n    ;;\n", command.name(),
                       fmt::join(specifications, " \\\n        "));
}

}  // namespace

std::string bashCompletion(const std::vector<Command>& commands) {
    std::string names;
    std::string cases;
    for (const Command& command : commands) {
        names += command.name() + " ";
        cases += bashCase(command);
    }
    return fmt::format(R"sh(# bash completion for heapscape
_heapscape() {{
    local word=${{COMP_WORDS[COMP_CWORD]}} option=${{COMP_WORDS[COMP_CWORD - 1]}} words='' files='' i
    COMPREPLY=()
    if ((COMP_CWORD == 1)); then
        mapfile -t COMPREPLY < <(compgen -W '{}--help --version' -- "$word")
        return
    fi
    # After --, a program and its own arguments.
    for ((i = 2; i < COMP_CWORD; i++)); do
        [[ ${{COMP_WORDS[i]}} == -- ]] || continue
        if ((i + 1 == COMP_CWORD)) && [[ $word != */* ]]; then
            mapfile -t COMPREPLY < <(compgen -c -- "$word")
        fi
        compopt -o default 2>/dev/null
        return
    done
    # bash splits --name=value into three words.
    if [[ $word == = ]]; then
        word=
    elif [[ $option == = ]]; then
        option=${{COMP_WORDS[COMP_CWORD - 2]}}
    fi
    case ${{COMP_WORDS[1]}} in
{}    esac
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
    [[ -z $files ]] || compopt -o default 2>/dev/null
}}
complete -F _heapscape heapscape
)sh",
                       names, cases);
}

std::string zshCompletion(const std::vector<Command>& commands) {
    std::string names;
    std::string cases;
    for (const Command& command : commands) {
        names += fmt::format("        '{}:{}'\n", command.name(), zshText(command.summary()));
        cases += zshCase(command);
    }
    return fmt::format(R"sh(#compdef heapscape
if ((CURRENT == 2)); then
    local -a subcommands=(
{}    )
    _describe command subcommands || compadd -- --help --version
    return
fi
shift words
((CURRENT--))
case $words[1] in
{}esac
)sh",
                       names, cases);
}

}  // namespace heapscape::cli
