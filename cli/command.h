// How a subcommand declares itself. A Command is plain data, from which come the parser, --help, the man
// pages and the shell completions. CLI11 only parses, and stays in one file, because it is slow to compile.
//
// A subcommand keeps its option values in a struct that its action owns. An action returns the exit
// status, and throws Error for anything that the user should read.
#pragma once

#include <functional>
#include <string>
#include <variant>
#include <vector>

namespace heapscape::cli {

// `record` exits with the program's status instead.
enum ExitStatus : int {
    kSuccess = 0,
    kFailure = 1,
    kUsage = 2,
    kConditionMet = 3,
    kFailedRow = 4,
    kInconclusive = 5
};

constexpr const char* kSummary = "Record a program's allocations, and explain its heap";
constexpr const char* kExample = "heapscape record -o app.heapscape -- ./app\nheapscape report app.heapscape";

struct Parameter {
    std::string names;  // like "-o,--output" for an option, and "FILE" for an argument
    std::variant<bool*, std::string*, std::vector<std::string>*> value;
    std::string help;
    std::string placeholder{};
    std::vector<std::string> choices{};
    bool required = false;
    int most = 1;  // words, for an argument

    bool isOption() const { return names.starts_with('-'); }
    bool isFlag() const { return std::holds_alternative<bool*>(value); }
    bool repeats() const { return std::holds_alternative<std::vector<std::string>*>(value); }
};

class Command {
public:
    explicit Command(std::string name) : name_(std::move(name)) {}

    // `example` is shown at the end of --help, and may have several lines.
    void describe(const std::string& summary, const std::string& example);
    void argument(const std::string& name, std::string& value, const std::string& help);
    // `least` is 0 or 1.
    void arguments(const std::string& name, std::vector<std::string>& values, int least, int most,
                   const std::string& help);
    // The first argument that is no option, and everything after it, untouched.
    // It may be left out if the option whose value is `unless` is given.
    void program(std::vector<std::string>& words, const std::string& unless) {
        program_ = &words;
        inPlaceOfProgram_ = &unless;
    }
    // `names` is like "-o,--output". A value that is not empty beforehand is shown as the default.
    void option(const std::string& names, const std::string& placeholder, std::string& value,
                const std::string& help);
    void requiredOption(const std::string& names, const std::string& placeholder, std::string& value,
                        const std::string& help);
    void repeatedOption(const std::string& names, const std::string& placeholder,
                        std::vector<std::string>& values, const std::string& help);
    void choice(const std::string& names, const std::vector<std::string>& choices, std::string& value,
                const std::string& help);
    void requiredChoice(const std::string& names, const std::string& placeholder,
                        const std::vector<std::string>& choices, std::string& value, const std::string& help);
    void flag(const std::string& names, bool& value, const std::string& help);
    void action(std::function<int()> run) { action_ = std::move(run); }

    const std::string& name() const { return name_; }
    const std::string& summary() const { return summary_; }
    const std::string& example() const { return example_; }
    const std::vector<Parameter>& parameters() const { return parameters_; }
    std::vector<std::string>* programWords() const { return program_; }
    bool needsProgram() const { return inPlaceOfProgram_->empty(); }
    int act() const { return action_(); }

private:
    std::string name_;
    std::string summary_;
    std::string example_;
    std::vector<Parameter> parameters_;
    std::vector<std::string>* program_ = nullptr;
    const std::string* inPlaceOfProgram_ = nullptr;
    std::function<int()> action_;
};

// Prints "heapscape: " and the message on standard error, as one line that is safe for a terminal.
void say(const std::string& message);

}  // namespace heapscape::cli
