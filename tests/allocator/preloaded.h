// Runs programs on one of our allocators.
#pragma once

#include <gtest/gtest.h>

#include "tests/support/process.h"

namespace heapscape::testing {

struct Preloaded {
    std::string name;  // hsmalloc or hsslab
    std::string variant = "-checked";
    std::string settings{};

    Preloaded with(const std::string& newSettings) const { return {name, variant, newSettings}; }
    Preloaded plain() const { return {name, "", settings}; }
    std::string library() const {
        return buildPath((variant.empty() ? "lib/lib" : "lib/heapscape/lib") + name + variant + ".so");
    }
    std::string variable() const { return name == "hsmalloc" ? "HSMALLOC_CONF" : "HSSLAB_CONF"; }
    Words environment() const { return {"LD_PRELOAD=" + library(), variable() + "=" + settings}; }

    Outcome run(const Words& command) const { return testing::run(command, {.environment = environment()}); }
    Outcome play(const std::string& scenario, const std::string& argument = "") const {
        return run({buildPath("tests/allocator-scenarios"), scenario, argument});
    }
    // The scenario must succeed in silence.
    void passes(const std::string& scenario, const std::string& argument = "") const {
        const Outcome outcome = play(scenario, argument);
        if (outcome.status == 77) GTEST_SKIP() << "this system does not allow " << scenario;
        EXPECT_EQ(outcome.status, 0) << scenario << " " << argument << " on " << name << variant << " "
                                     << settings;
        EXPECT_EQ(outcome.err, "");
    }
};

// A suite for both allocators.
struct OnEachAllocator : ::testing::TestWithParam<const char*> {
    const Preloaded heap{GetParam()};
};

#define FOR_EACH_ALLOCATOR(Suite)                                                       \
    struct Suite : OnEachAllocator {};                                                  \
    INSTANTIATE_TEST_SUITE_P(Allocator, Suite, ::testing::Values("hsmalloc", "hsslab"), \
                             [](const auto& test) { return test.param; })

}  // namespace heapscape::testing
