// What `heapscape` does before any subcommand acts.
#include <gmock/gmock.h>

#include "formats/text.h"
#include "tests/support/process.h"

namespace heapscape::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

std::string beforeExample(const std::string& help) {
    return help.substr(0, help.find("\nExample:\n"));
}

TEST(Help, EveryCommandFitsATerminalAndHasAnExample) {
    Words commands;
    for (const std::string& line : split(beforeExample(heapscape({"--help"}).out), '\n')) {
        if (line.starts_with("  ") && line[2] != ' ') commands.push_back(split(line.substr(2), ' ').front());
    }
    EXPECT_THAT(commands, ::testing::IsSupersetOf({"record", "report", "sql"}));
    for (const std::string& command : commands) {
        const Outcome help = heapscape({command, "--help"});
        EXPECT_EQ(help.status, 0) << command;
        EXPECT_THAT(help.out, StartsWith("Usage: heapscape " + command + " "));
        EXPECT_THAT(help.out, HasSubstr("\nExample:\n  heapscape " + command + " "));
        for (const std::string& line : split(beforeExample(help.out), '\n'))
            EXPECT_LE(line.size(), 80U) << line;
        EXPECT_EQ(heapscape({"help", command}).out, help.out);
    }
}

TEST(Help, UsageHasWhatIsRequired) {
    EXPECT_THAT(heapscape({"record", "-h"}).out, HasSubstr("[OPTION...] -- PROGRAM [ARG...]\n"));
    EXPECT_THAT(heapscape({"export", "-h"}).out, HasSubstr("[OPTION...] FILE --format FORMAT -o OUT\n"));
    EXPECT_THAT(heapscape({"view", "-h"}).out, HasSubstr("[OPTION...] [FILE [FILE]]\n"));
}

TEST(Help, DefaultsAreNotTheWordsJustGiven) {
    EXPECT_THAT(heapscape({"export", "--at", "peak", "--help"}).out, HasSubstr("(default: end)"));
}

TEST(Help, MistakesExitWithTwo) {
    for (const Words& words : {Words{}, Words{"reprot", "a"}, Words{"help", "reprot"}, Words{"report"},
                               Words{"report", "a", "--jsno"}, Words{"record", "--"}}) {
        const Outcome outcome = heapscape(words);
        EXPECT_EQ(outcome.status, 2) << outcome.err;
        EXPECT_EQ(outcome.out, "");
        EXPECT_THAT(outcome.err, HasSubstr("--help"));
    }
    EXPECT_THAT(heapscape({"reprot", "a"}).err, HasSubstr("'reprot' is not a command"));
}

}  // namespace
}  // namespace heapscape::testing
