// Each test here runs on Debian's build of a runtime. `./dev test-runtimes` adds conda-forge's: it names a
// folder of environments in HEAPSCAPE_RUNTIMES.
#pragma once

#include <gmock/gmock.h>

#include <map>
#include <nlohmann/json.hpp>

#include "formats/stacks.h"
#include "tests/support/process.h"

namespace heapscape::testing {

struct Runtime {
    std::string name;
    std::string program;
};

inline void PrintTo(const Runtime& runtime, std::ostream* out) {
    *out << runtime.program;
}

// Debian's first, then those of the environments whose names begin with `family`.
std::vector<Runtime> runtimesOf(const std::string& family, const std::string& program);

// A line of a stack, with the file name of its module.
struct Place {
    SourceLine line;
    std::string module;
};

struct TakenStack {
    std::vector<Place> places;  // innermost first
    bool isCutShort = false;

    // The functions, each followed by a semicolon; of all modules, or of one.
    std::string functions(const std::string& module = "") const;
};

class OnRuntime : public ::testing::TestWithParam<Runtime> {
protected:
    void SetUp() override;
    // Writes a file into the scratch folder, and returns its path.
    std::string source(const std::string& name, const std::string& text) const;
    Words recordCommand(const Words& command, const Words& flags = {}) const;
    // Expects success, and returns what the program printed.
    std::string record(const Words& command, const Words& flags = {}, const Words& environment = {});
    // Of the allocations in any process whose sizes lie in this range, by size. The interpreter is not
    // folded.
    std::multimap<uint64_t, TakenStack> stacksOfSizes(uint64_t least, uint64_t most) const;
    std::string output(const Words& arguments) const;  // of `heapscape`
    nlohmann::json report(const Words& flags = {}) const;

    Scratch scratch;
    std::string trace = scratch / "t.heapscape";
};

// The number of the line that has this text.
uint32_t lineWith(const std::string& source, const std::string& text);

#define HEAPSCAPE_ON_RUNTIMES(Suite, family, program)                                     \
    INSTANTIATE_TEST_SUITE_P(On, Suite, ::testing::ValuesIn(runtimesOf(family, program)), \
                             [](const auto& info) { return info.param.name; })

}  // namespace heapscape::testing
