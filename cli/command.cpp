#include "cli/command.h"

#include <cstdio>

#include "formats/text.h"

namespace heapscape::cli {

void Command::describe(const std::string& summary, const std::string& example) {
    summary_ = summary;
    example_ = example;
}

void Command::argument(const std::string& name, std::string& value, const std::string& help) {
    parameters_.push_back({.names = name, .value = &value, .help = help, .required = true});
}

void Command::arguments(const std::string& name, std::vector<std::string>& values, int least, int most,
                        const std::string& help) {
    parameters_.push_back(
        {.names = name, .value = &values, .help = help, .required = least > 0, .most = most});
}

void Command::option(const std::string& names, const std::string& placeholder, std::string& value,
                     const std::string& help) {
    parameters_.push_back({.names = names, .value = &value, .help = help, .placeholder = placeholder});
}

void Command::requiredOption(const std::string& names, const std::string& placeholder, std::string& value,
                             const std::string& help) {
    option(names, placeholder, value, help);
    parameters_.back().required = true;
}

void Command::repeatedOption(const std::string& names, const std::string& placeholder,
                             std::vector<std::string>& values, const std::string& help) {
    parameters_.push_back({.names = names, .value = &values, .help = help, .placeholder = placeholder});
}

void Command::choice(const std::string& names, const std::vector<std::string>& choices, std::string& value,
                     const std::string& help) {
    parameters_.push_back({.names = names, .value = &value, .help = help, .choices = choices});
}

void Command::requiredChoice(const std::string& names, const std::string& placeholder,
                             const std::vector<std::string>& choices, std::string& value,
                             const std::string& help) {
    requiredOption(names, placeholder, value, help);
    parameters_.back().choices = choices;
}

void Command::flag(const std::string& names, bool& value, const std::string& help) {
    parameters_.push_back({.names = names, .value = &value, .help = help});
}

void say(const std::string& message) {
    std::fprintf(stderr, "heapscape: %s\n", printable(message).c_str());
}

}  // namespace heapscape::cli
