// Maps as compilers write them, and as they should not be.
#include "recorder/symbols/perf_map.h"

#include <sys/stat.h>

#include <fstream>
#include <random>

#include "recorder/symbols/python_code.h"
#include "tests/runtimes/runtimes.h"

namespace heapscape::testing {
namespace {

using recorder::PerfMap;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

class PerfMaps : public ::testing::Test {
protected:
    void SetUp() override { std::filesystem::remove(path); }
    void TearDown() override { std::filesystem::remove(path); }
    void append(const std::string& text) const { std::ofstream(path, std::ios::app) << text; }

    static Words read(PerfMap& map) {
        Words pieces;
        while (map.readOn([&](AddressRange code, std::string_view name) {
            pieces.push_back(std::to_string(raw(code.begin)) + "+" + std::to_string(raw(code.size())) + " " +
                             std::string(name));
        })) {
        }
        return pieces;
    }

    const std::string path = "/tmp/perf-" + std::to_string(getpid()) + ".map";
};

TEST_F(PerfMaps, AreFollowedAsTheyGrow) {
    PerfMap map(getpid(), PerfMap::Kind::Log);
    EXPECT_THAT(read(map), IsEmpty());
    append("10 8 one\n0x20 0x10 two wo");
    EXPECT_THAT(read(map), ElementsAre("16+8 one"));
    append("rds\n\njunk\n30 0 empty\nffffffffffffffff 2 wraps\n40 1\n-1 1 signed\n50 1 " +
           std::string(9 << 20, 'x') + "\n60 1 last\n");
    EXPECT_THAT(read(map),
                ElementsAre("32+16 two words", ::testing::SizeIs(::testing::Le(4096)), "96+1 last"));
    writeFile(path, "70 1 anew\n");
    EXPECT_THAT(read(map), ElementsAre("112+1 anew"));
}

TEST_F(PerfMaps, CountOnlyIfTheProcessCouldHaveWrittenThem) {
    PerfMap map(getpid(), PerfMap::Kind::Log);
    append("10 8 stale\n");
    std::filesystem::last_write_time(path, std::filesystem::last_write_time(path) - std::chrono::hours(24));
    EXPECT_THAT(read(map), IsEmpty());

    const Scratch scratch;
    writeFile(scratch / "other", "10 8 linked\n");
    std::filesystem::remove(path);
    std::filesystem::create_symlink(scratch / "other", path);
    EXPECT_THAT(read(map), IsEmpty());

    std::filesystem::remove(path);
    ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
    EXPECT_THAT(read(map), IsEmpty());

    std::filesystem::remove(path);
    append("10 8 foreign\n");
    if (chown(path.c_str(), geteuid() + 1, getegid()) == 0) EXPECT_THAT(read(map), IsEmpty());
}

TEST(GeneratedNames, AreTakenApart) {
    const auto script = [](const char* name) {
        return recorder::parseGeneratedName(name, Language::JavaScript);
    };
    EXPECT_EQ(script("JS:*handle /srv/app.js:12:16"), (SourceLine{"handle", "/srv/app.js", 12}));
    EXPECT_EQ(script("LazyCompile:~get size /my app/a.js:3:1"), (SourceLine{"get size", "/my app/a.js", 3}));
    EXPECT_EQ(script("JS:^ file:///srv/a.mjs:1:1"), (SourceLine{"(anonymous)", "/srv/a.mjs", 1}));
    EXPECT_EQ(script("JS:+'from node:buffer:300:28"), (SourceLine{"from", "node:buffer", 300}));
    EXPECT_EQ(script("RegExp:a b:1:2"), SourceLine{"RegExp:a b:1:2"});
    EXPECT_EQ(script(":1:2"), SourceLine{":1:2"});
    const auto java = [](const char* name) {
        return recorder::parseGeneratedName(name, Language::Java).function;
    };
    EXPECT_EQ(java("byte[] a.Codec.unpack(byte[], int)"), "a.Codec.unpack(byte[], int)");
    EXPECT_EQ(java("StubRoutines (1)"), "StubRoutines (1)");
}

TEST(PythonLineTables, OfAnyBytesGiveALineOrNone) {
    using recorder::PythonLineTable;
    std::mt19937 random(1);
    for (int round = 0; round < 3000; ++round) {
        recorder::PythonCode code{"f", "f.py", 7, std::string(random() % 40, 0)};
        std::ranges::generate(code.lineTable, [&] { return static_cast<char>(random()); });
        for (const auto format :
             {PythonLineTable::Increments, PythonLineTable::Ranges, PythonLineTable::Locations}) {
            EXPECT_LE(code.lineAt(static_cast<int32_t>(random() % 600), format), INT32_MAX);
            EXPECT_EQ(code.lineAt(-2, format), 7);
        }
    }
}

// A small compiler of our own puts one function after another at the same address.
using ReusedCode = OnRuntime;
INSTANTIATE_TEST_SUITE_P(On, ReusedCode, ::testing::Values(Runtime{"c", buildPath("tests/reuses-code")}));

TEST_P(ReusedCode, HasTheNameThatItHadThen) {
    const std::string pid = record({GetParam().program}, {"--stacks", "all"});
    std::filesystem::remove("/tmp/perf-" + pid + ".map");
    Words names;
    for (const auto& [size, stack] : stacksOfSizes(3'000'001, 3'000'009)) {
        names.push_back(stack.functions("[generated]"));
        EXPECT_FALSE(stack.isCutShort);
        EXPECT_THAT(stack.functions(), ::testing::HasSubstr("main;"));
    }
    EXPECT_THAT(names, ElementsAre("(generated code);", "listed late;", "second;", "\x1b[31mthird;"));
    EXPECT_THAT(output({"report", trace}), ::testing::AllOf(::testing::HasSubstr("\\x1b[31mthird"),
                                                            ::testing::Not(::testing::HasSubstr("\x1b"))));
}

}  // namespace
}  // namespace heapscape::testing
