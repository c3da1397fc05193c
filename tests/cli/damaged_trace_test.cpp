// The hazard `damaged-trace`, through the commands that read a trace in different ways.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <random>

#include "formats/store/database.h"
#include "formats/store/stream_writer.h"
#include "formats/store/trace_writer.h"
#include "tests/support/known_traces.h"
#include "tests/support/process.h"

namespace heapscape::testing {
namespace {

using ::testing::HasSubstr;

class DamagedTrace : public ::testing::Test {
protected:
    DamagedTrace() {
        writeStory(intact_);
        whole = readFile(intact_);
        writeFile(path, whole);
        intactFigures_ = figures();
    }

    // Each reader may refuse the file or warn. It may be silent only if no figure has changed.
    void expectNoReaderIsFooled() {
        const std::string before = readFile(path);
        const bool unharmed = figures() == intactFigures_;
        harmed += unharmed ? 0 : 1;
        for (const Words& reader : readers()) {
            const Outcome outcome = heapscape(reader, {.timeoutSeconds = 60});
            const std::string said = outcome.out + outcome.err;
            SCOPED_TRACE(reader[0] + ": " + said);
            EXPECT_EQ(outcome.signal, 0);
            EXPECT_LT(outcome.peakResidentKiB, 256 << 10);
            if (outcome.status != 0) {
                EXPECT_THAT(said, HasSubstr(path));
            } else if (!unharmed) {
                EXPECT_THAT(said, HasSubstr("damaged"));
            }
        }
        EXPECT_TRUE(readFile(path) == before);
    }

    void update(const std::string& change) const {
        Database(path, Database::Access::Write, path).executeScript("UPDATE " + change);
    }

    Scratch scratch;
    std::string path = scratch / "subject.heapscape";
    std::string whole;
    int harmed = 0;

private:
    std::vector<Words> readers() const {
        std::vector<Words> all = {
            {"report", path},
            {"check", path},
            {"sql", path, "select count(*), sum(size), (select sum(total) from samples) from blocks"},
            {"export", path, "--format", "pprof", "-o", scratch / "out.pb.gz", "--force"},
            {"replay", path, "--allocator", "glibc", "-o", scratch / "out.heapscape", "--force"},
            {"diff", intact_, path}};
        if (std::filesystem::exists(buildPath("bin/heapscape-viewer")))
            all.push_back({"graph", path, "-o", scratch / "out.svg", "--force"});
        return all;
    }

    nlohmann::json figures() const {
        const Outcome outcome = heapscape({"report", path, "--json"});
        if (outcome.status != 0) return nullptr;
        const auto report = nlohmann::json::parse(outcome.out);
        return {report["events"], report["peak_live_bytes"], report["live_bytes"], report["resident"]};
    }

    std::string intact_ = scratch / "intact.heapscape";
    nlohmann::json intactFigures_;
};

TEST_F(DamagedTrace, CutAtManyOffsets) {
    constexpr size_t kCuts = 12;
    for (size_t cut = 0; cut < kCuts; ++cut) {
        SCOPED_TRACE(cut);
        writeFile(path, whole.substr(0, whole.size() * cut / kCuts));
        expectNoReaderIsFooled();
    }
    EXPECT_GT(harmed, 0);
}

TEST_F(DamagedTrace, FlippedBits) {
    std::mt19937_64 random(1);
    for (int round = 0; round < 16; ++round) {
        SCOPED_TRACE(round);
        std::string bytes = whole;
        // Most of so small a file is blank, or the text of its schema.
        for (int flips = 0; flips < 3;) {
            char& byte = bytes[4096 + random() % (bytes.size() - 4096)];
            if (byte == 0) continue;
            byte ^= static_cast<char>(1 << random() % 8);
            ++flips;
        }
        writeFile(path, bytes);
        expectNoReaderIsFooled();
    }
    EXPECT_GT(harmed, 0);
}

TEST_F(DamagedTrace, WhatFuzzingFound) {
    for (const auto& finding : std::filesystem::directory_iterator(sourcePath("tests/fuzz/findings"))) {
        SCOPED_TRACE(finding.path());
        writeFile(path, readFile(finding.path()));
        expectNoReaderIsFooled();
    }
    EXPECT_GT(harmed, 0);
}

TEST_F(DamagedTrace, AbsurdLengths) {
    for (const char* change :
         {"event_blocks SET events = 1 << 62", "event_blocks SET allocations = -1",
          "event_blocks SET first_event = 1 << 62", "event_blocks SET packed_events = zeroblob(1000000)",
          "streams SET end_event = 1 << 62", "page_samples SET anonymous = 1 << 62",
          "page_samples SET end_event = 1 << 62", "stack_nodes SET first_id = 4000000000",
          "frames SET id = id + 4000000000", "threads SET id = 4000000000",
          "source_lines SET depth = 1 << 62"}) {
        SCOPED_TRACE(change);
        writeFile(path, whole);
        update(change);
        expectNoReaderIsFooled();
    }
    EXPECT_GT(harmed, 0);
}

TEST_F(DamagedTrace, OneBadPageSampleCostsOnlyItself) {
    for (const Ending ending : {Ending::Exited, Ending::Open}) {
        for (const std::string change :
             {"end_event = 1 << 40", "event = 8000, end_event = 8000", "anonymous = 1"}) {
            SCOPED_TRACE(change);
            std::filesystem::remove(path);
            writeStory(path, ending);
            update("page_samples SET " + change + " WHERE time = 10000000");
            const Outcome outcome =
                heapscape({"sql", path, "select group_concat(event) as kept from samples"});
            EXPECT_THAT(outcome.out, HasSubstr("0,5120,8192"));
            EXPECT_THAT(outcome.err, HasSubstr("Page samples are damaged"));
            EXPECT_EQ(heapscape({"check", path}).status, 1);
        }
    }
}

TEST_F(DamagedTrace, ReplayTakesNoFigureFromABadPageSample) {
    constexpr uint64_t kSize = 32 << 20;
    {
        TraceWriter trace(path, Overwrite::Yes);
        StreamWriter stream({.id = StreamId{1}}, trace);
        stream.add({.size = Bytes{kSize}, .returned = Address{kSize}});
        const EventNumber end = stream.nextEvent();
        trace.addPageSample(StreamId{1}, {{end, end, {}, Bytes{kSize}}, {}, {}, {}});
        stream.finish(Ending::Exited);
        trace.close();
    }
    update("page_samples SET anonymous = 4096");
    const std::string replayed = scratch / "replayed.heapscape";
    EXPECT_THAT(heapscape({"replay", path, "--allocator", "glibc", "-o", replayed}).err,
                HasSubstr("damaged"));
    EXPECT_GE(nlohmann::json::parse(heapscape({"report", replayed, "--json"}).out)["peak_resident_bytes"],
              kSize);
}

}  // namespace
}  // namespace heapscape::testing
