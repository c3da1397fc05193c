// Node, the JVM and Go, each with a leak in the malloc heap.
#include "tests/runtimes/runtimes.h"

namespace heapscape::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

std::string leakyProgram(const std::string& name) {
    return sourcePath("tests/runtimes/programs/" + name);
}

class Leaking : public OnRuntime {
protected:
    nlohmann::json growth() const {
        const nlohmann::json whole = report();
        const nlohmann::json first = whole["findings"].empty() ? nlohmann::json() : whole["findings"][0];
        EXPECT_EQ(first.value("cause", ""), "live-growth") << whole["explanation"].dump(1);
        return first;
    }

    // The flags that the report of the last recording asks for.
    Words advisedFlags(const std::string& opening = "To name Java") const {
        std::string text = output({"report", trace});
        std::ranges::replace(text, '\n', ' ');
        const size_t begin = text.find('`', text.find(opening)) + 1;
        std::istringstream words(text.substr(begin, text.find('`', begin) - begin));
        return {std::istream_iterator<std::string>(words), {}};
    }

    // The runtime leaves its map in /tmp.
    void TearDown() override {
        if (!std::filesystem::exists(trace)) return;
        for (const nlohmann::json& process : report().at("processes"))
            std::filesystem::remove("/tmp/perf-" + process.at("pid").dump() + ".map");
    }
};

using NodeFrames = Leaking;
HEAPSCAPE_ON_RUNTIMES(NodeFrames, "nodejs", "node");

TEST_P(NodeFrames, NameTheLeakOfBuffersWithTheFlagsThatTheReportAsksFor) {
    const std::string script = leakyProgram("uploads.js");
    record({GetParam().program, script});
    EXPECT_THAT(growth()["function"].dump(), Not(HasSubstr("0x")));
    Words flags = advisedFlags() + Words{"--no-turbo-inlining"};
    ASSERT_THAT(flags, ::testing::Contains("--perf-basic-prof"));

    record(Words{GetParam().program} + flags + Words{script});
    // Newer versions inline sooner, with another compiler.
    if (growth()["function"] != "keepForRetry") {
        flags = flags + advisedFlags("V8 may have inlined");
        TearDown();
        record(Words{GetParam().program} + flags + Words{script});
    }
    const nlohmann::json first = growth();
    EXPECT_EQ(first["function"], "keepForRetry");
    EXPECT_EQ(first["file"], script);
    EXPECT_EQ(first["line"], lineWith(readFile(script), "function keepForRetry"));
    EXPECT_THAT(first["stack"].dump(), HasSubstr("node::Start"));
    EXPECT_THAT(output({"report", trace}), Not(HasSubstr("--perf-basic-prof")));
}

using JavaFrames = Leaking;
HEAPSCAPE_ON_RUNTIMES(JavaFrames, "openjdk", "java");

TEST_P(JavaFrames, NameAnUnclosedInflaterAndDirectBuffersWithTheFlagsThatTheReportAsksFor) {
    const Outcome compiled =
        run({GetParam().program + "c", "-d", scratch.path(), leakyProgram("Leaks.java")});
    ASSERT_EQ(compiled.status, 0) << compiled.err;
    const Words java = {GetParam().program, "-Xmx256m", "-cp", scratch.path()};
    record(java + Words{"Leaks", "direct"});
    // Later versions leave that function by a jump.
    EXPECT_THAT(growth()["function"].dump(),
                ::testing::AnyOf(HasSubstr("Unsafe_AllocateMemory0"), HasSubstr("JavaCalls::")));
    const Words flags = advisedFlags();
    ASSERT_THAT(flags, ::testing::Contains("-XX:+PreserveFramePointer"));

    record(java + flags + Words{"Leaks", "direct"});
    EXPECT_EQ(growth()["function"], "Leaks.openChannel()");
    TearDown();
    record(java + flags + Words{"Leaks", "inflater"});
    const nlohmann::json first = growth();
    EXPECT_EQ(first["function"], "Leaks.unpack()");
    EXPECT_THAT(first["stack"].dump(), HasSubstr("JavaMain"));
}

using GoFrames = Leaking;
HEAPSCAPE_ON_RUNTIMES(GoFrames, "go", "go");

TEST_P(GoFrames, NameTheGoCallerOfACgoLeak) {
    const std::string text = leakyProgram("labels.go");
    for (const std::string linkerFlags : {"", "-s -w"}) {
        SCOPED_TRACE(linkerFlags);
        const Outcome built =
            run({GetParam().program, "build", "-ldflags", linkerFlags, "-o", scratch / "labels", text},
                {.environment = {"CGO_ENABLED=1", "CC=gcc", "GOROOT=", "GOCACHE=" + buildPath("go-cache")},
                 .timeoutSeconds = 250});
        ASSERT_EQ(built.status, 0) << built.err;
        record({scratch / "labels"});
        const nlohmann::json first = growth();
        EXPECT_EQ(first["function"], "main.register");
        EXPECT_THAT(first["file"].dump(), HasSubstr("labels.go"));
        EXPECT_EQ(first["line"], lineWith(readFile(text), "C.strlen(C.CString(label))"));

        // Each is the first call by its path, which the probe has no rules for.
        const auto once = stacksOfSizes(3'000'001, 3'000'001);
        ASSERT_EQ(once.size(), 2);
        std::vector<ptrdiff_t> depths;
        for (const auto& [size, stack] : once) {
            EXPECT_FALSE(stack.isCutShort);
            EXPECT_THAT(stack.functions(), HasSubstr("main.descend;main.main;runtime.main;runtime.goexit"));
            depths.push_back(std::ranges::count(stack.places, "main.descend",
                                                [](const Place& place) { return place.line.function; }));
        }
        EXPECT_THAT(depths, ::testing::ElementsAre(1, 201));
    }
}

}  // namespace
}  // namespace heapscape::testing
