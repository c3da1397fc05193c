// Every format's sample, clean and as people really have such files.
#include "formats/text.h"
#include "tests/import/imported.h"

namespace heapscape::testing {
namespace {

struct Sample {
    const char* file;
    const char* format;
    Figures figures = kBasic;
};

constexpr Figures kHeaptrack = {12, 8, 283292, 278024, 4, 3920, 0};
constexpr Sample kTextSamples[] = {{"kdump-freebsd.txt", "kdump"},
                                   {"kdump-freebsd-HT.txt", "kdump"},
                                   {"kdump-netbsd.txt", "kdump"},
                                   {"mtrgraph.txt", "mtrgraph"},
                                   {"mtrace", "mtrace"},
                                   {"valgrind.txt", "valgrind"},
                                   {"heaptrack.raw", "heaptrack", kHeaptrack},
                                   {"heaptrack", "heaptrack", kHeaptrack},
                                   {"logalloc.txt", "logalloc"},
                                   {"android.txt", "android"}};

template <typename Change>
void expectSameFigures(Change change, const std::string& warning = {}) {
    for (const Sample& known : kTextSamples) {
        SCOPED_TRACE(known.file);
        const Imported imported = importBytes(change(sample(known.file)));
        EXPECT_EQ(imported.summary.format, known.format);
        EXPECT_EQ(imported.only().figures, known.figures);
        EXPECT_EQ(imported.only().info.ending, Ending::Exited);
        EXPECT_FALSE(imported.only().info.hasGaps);
        EXPECT_TRUE(warning.empty() ? !imported.warns("skipped") : imported.warns(warning));
    }
}

std::string through(const Words& filter, const std::string& bytes) {
    const Outcome outcome = run(filter, {.input = bytes});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.out;
}

TEST(ImportSamples, Clean) {
    expectSameFigures([](const std::string& text) { return text; });
}

TEST(ImportSamples, OtherLineEndsAndByteOrderMark) {
    expectSameFigures([](const std::string& text) { return "\xef\xbb\xbf" + replaced(text, "\n", " \r\n"); });
    expectSameFigures([](const std::string& text) { return replaced(text, "\n", "\r"); });
}

TEST(ImportSamples, Utf16) {
    expectSameFigures([](const std::string& text) {
        std::string wide = "\xff\xfe";
        for (const char letter : replaced(text, "\n", "\r\n")) wide += {letter, '\0'};
        return wide;
    });
}

TEST(ImportSamples, NoFinalLineEnd) {
    expectSameFigures([](const std::string& text) { return text.substr(0, text.size() - 1); });
}

TEST(ImportSamples, PromptAndTitleAreCountedAndShown) {
    expectSameFigures([](const std::string& text) { return "$ cat log\n\nHeap trace\n" + text + "$ "; },
                      "3, first at line 1: \"$ cat log\"");
}

TEST(ImportSamples, ProgramOutputBetweenRecords) {
    expectSameFigures([](const std::string& text) { return replaced(text, "\n", "\n3 of 4 done - \xff\n"); },
                      "first at line 2: \"3 of 4 done - \\xff\"");
}

TEST(ImportSamples, RecordsBehindTheProgramsUnfinishedLines) {
    for (const char* file : {"kdump-freebsd.txt", "kdump-freebsd-HT.txt", "kdump-netbsd.txt", "mtrace",
                             "logalloc.txt", "android.txt", "mtrgraph.txt", "valgrind.txt"}) {
        std::string text;
        size_t number = 0;
        for (const std::string& line : split(sample(file), '\n'))
            text += (++number % 3 == 0 ? "step no. 7" : "") + line + "\n";
        const Imported imported = importBytes(text);
        EXPECT_EQ(imported.only().figures, kBasic) << file;
        EXPECT_FALSE(imported.only().info.hasGaps) << file;
    }
}

TEST(ImportSamples, RecordWhoseStartIsUnsureIsAGap) {
    // A pid that is seen nowhere else, and a line that a forked child's buffer has torn.
    for (const std::string& text : {sample("logalloc.txt") + "step no. 751 51 malloc(8)=0x5000\n",
                                    replaced(sample("mtrace"), "= End", "ize+23)[0x11f5] + 0x5000 0x8")}) {
        const Imported imported = importBytes(text);
        EXPECT_EQ(imported.only().figures, kBasic);
        EXPECT_TRUE(imported.only().info.hasGaps);
    }
}

TEST(ImportSamples, EitherCaseOfHex) {
    expectSameFigures([](const std::string& text) {
        return replaced(replaced(replaced(text, "4a0", "4A0"), "0x4A3F", "0x4a3f"), " 0x80", " 0X80");
    });
}

TEST(ImportSamples, ThirtyTwoBitAddresses) {
    expectSameFigures(
        [](const std::string& text) { return replaced(replaced(text, "0x801", "0x81"), "0x55e25", "0x8"); });
}

TEST(ImportSamples, GzipAndZstdInSeveralMembers) {
    for (const char* program : {"gzip", "zstd"}) {
        expectSameFigures([&](const std::string& text) {
            return through({program, "-c"}, text.substr(0, 200)) + through({program, "-c"}, text.substr(200));
        });
    }
}

TEST(ImportSamples, CompressedStreamThatStopsIsCutOff) {
    for (const char* program : {"gzip", "zstd"}) {
        const std::string packed = through({program, "-c"}, sample("mtrace"));
        const Imported imported = importBytes(packed.substr(0, packed.size() - 2));
        EXPECT_EQ(imported.only().info.ending, Ending::CutOff) << program;
        EXPECT_EQ(imported.only().figures, kBasic) << program;
        // Here "0x18" has become "0x1", which only the missing end of the stream gives away.
        const std::string stump = through({program, "-c"}, replaced(sample("mtrace"), "8\n= End\n", ""));
        EXPECT_EQ(importBytes(stump.substr(0, stump.size() - 2)).only().events.size(), 16U) << program;
    }
}

// A stump must never become a block with a wrong address.
TEST(ImportSamples, LastLineCutAnywhere) {
    for (const char* file : {"kdump-freebsd.txt", "mtrgraph.txt", "logalloc.txt"}) {
        const std::string text = sample(file);
        const size_t lastLine = text.rfind('\n', text.size() - 2) + 1;
        for (size_t end = lastLine + 3; end < text.size() - 1; ++end) {
            SCOPED_TRACE(text.substr(lastLine, end - lastLine));
            const Imported imported = importBytes(text.substr(0, end));
            EXPECT_EQ(imported.only().figures, (Figures{10, 8, 209540, 204296, 2, 3640, 0}));
            EXPECT_EQ(imported.only().info.ending, Ending::CutOff);
        }
    }
}

TEST(ImportSamples, BegunMidRun) {
    for (const char* file :
         {"kdump-freebsd.txt", "mtrgraph.txt", "mtrace", "valgrind.txt", "logalloc.txt", "android.txt"}) {
        SCOPED_TRACE(file);
        const std::string text = sample(file);
        const size_t big = std::min(text.find("200000"), text.find("0x30d40"));
        const Imported imported = importBytes(text.substr(text.find('\n', big) + 1));
        EXPECT_EQ(imported.only().figures, (Figures{4, 3, 168, 48, 1, 24, 3}));
        EXPECT_EQ(imported.only().info.beginning, Beginning::MidRun);
        EXPECT_TRUE(imported.warns("mid-run: 3."));
    }
}

TEST(ImportSamples, SeveralProcessesKeepAHeapEach) {
    for (const char* file : {"kdump-freebsd-HT.txt", "mtrgraph.txt", "valgrind.txt", "logalloc.txt"}) {
        SCOPED_TRACE(file);
        std::string both;
        for (const std::string& line : split(sample(file), '\n')) {
            both += line + '\n' + replaced(replaced(line, "4242", "77"), "8248", "77") + '\n';
        }
        const Imported imported = importBytes(both);
        ASSERT_EQ(imported.streams.size(), 2U);
        EXPECT_EQ(imported.streams[0].figures, kBasic);
        EXPECT_EQ(imported.streams[1].figures, kBasic);
        EXPECT_EQ(imported.streams[1].info.pid, 77);
    }
}

TEST(ImportSamples, BinaryKtrace) {
    const Imported text = importBytes(sample("kdump-freebsd-HT.txt"));
    for (const char* file : {"ktrace-v0.out", "ktrace-v1.out"}) {
        const std::string bytes = sample(file);
        const Imported imported = importBytes(through({"gzip", "-c"}, bytes));
        EXPECT_EQ(imported.summary.format, "ktrace");
        EXPECT_EQ(imported.only().events, text.only().events);
        EXPECT_EQ(imported.only().info.command, Words{"basic"});
        const Imported cut = importBytes(bytes.substr(0, bytes.size() - 5));
        EXPECT_EQ(cut.only().events.size(), 16U);
        EXPECT_EQ(cut.only().info.ending, Ending::CutOff);
        EXPECT_CONTAINS(refusal(bytes + std::string(100, 'x')), "byte " + std::to_string(bytes.size()));
    }
}

TEST(ImportSamples, PublicHmmerTrace) {
    const std::string path = sourcePath("../shared/samples/456.hmmer.test.cmt.txt.zst");
    if (!std::filesystem::exists(path)) GTEST_SKIP() << "cmt's hmmer trace is not at " << path;
    EXPECT_EQ(importBytes(readFile(path)).only().figures,
              (Figures{90141, 90140, 32986328, 243155, 1, 4096, 0}));
}

}  // namespace
}  // namespace heapscape::testing
