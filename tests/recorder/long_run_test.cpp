// A made-up service runs for days of the trace's time under a small rolling window, and the commands judge
// it.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <random>

#include "formats/properties.h"
#include "formats/store/database.h"
#include "recorder/collector/recording_store.h"
#include "tests/recorder/recorded.h"

namespace heapscape::testing {
namespace {

using ::testing::HasSubstr;

constexpr uint64_t kOneMebibyte = 1 << 20;
constexpr int kStepsPerHour = 6;
constexpr int kStepsOfRun = 4 * 24 * kStepsPerHour;

// Its allocator gives each block its own pages, and returns them when it is freed.
class LongService {
public:
    LongService(recorder::RecordingStore& store, StreamInfo info)
        : store_(store), writer_(std::move(info), store.sink()), now_(writer_.info().startTime) {}

    static StreamInfo describe(StreamId id) {
        return {.id = id,
                .pid = raw(id),
                .stacks = StackMode::All,
                .properties = {{property::kOwnMappings, "seen"}}};
    }

    LongService fork(StreamId id) {
        StreamInfo info = describe(id);
        info.parent = writer_.info().id;
        info.beginning = Beginning::Forked;
        info.fork = {writer_.nextEvent(), writer_.nextEvent()};
        info.startTime = now_;
        writer_.flush();
        LongService child(store_, info);
        child.resident_ = resident_;
        child.next_ = next_;
        return child;
    }

    Address allocate(const std::string& function, uint64_t size) {
        Event event = from(function);
        event.size = Bytes{size};
        event.returned = take(size);
        writer_.add(event);
        return event.returned;
    }
    void release(Address block) {
        resident_.erase(block);
        writer_.add(Event{.released = block, .thread = ThreadId{1}, .op = Op::Free});
    }
    void map(const std::string& function, uint64_t size) {
        const Event origin = from(function);
        writer_.add(Note{.kind = NoteKind::OwnMap,
                         .time = now_ += milliseconds(1),
                         .address = take(size),
                         .size = Bytes{size},
                         .caller = origin.caller,
                         .stack = origin.stack});
    }

    // Ten minutes of requests, and a page sample.
    void serve() {
        Event request = from("handle_request");
        for (int i = 0; i < 500; ++i) {
            request.size = Bytes{1 + random_() % 4000};
            request.returned = Address{0x10000 + 16 * (random_() % 100'000)};
            writer_.add(request);
            writer_.add(Event{.released = request.returned, .thread = ThreadId{1}, .op = Op::Free});
        }
        now_ += milliseconds(3'600'000 / kStepsPerHour);
        PageSample sample{{writer_.nextEvent(), writer_.nextEvent(), now_}, {}, {}, {}};
        for (const auto& [begin, size] : resident_) {
            sample.resident.push_back({begin, begin + size});
            sample.info.anonymous += size;
        }
        writer_.add(Note{.kind = NoteKind::Resident, .time = now_, .size = sample.info.anonymous});
        writer_.flush();
        store_.write(
            [id = writer_.info().id, sample](TraceWriter& trace) { trace.addPageSample(id, sample); });
        store_.commitSoon();
    }
    void stop() { writer_.finish(Ending::Stopped); }

private:
    Address take(uint64_t size) {
        resident_[next_] = Bytes{size};
        return std::exchange(next_, next_ + Bytes{size});
    }

    Event from(const std::string& function) {
        return store_.withStacks([&](StackInterner& stacks) {
            Event event{.thread = ThreadId{1}};
            for (const std::string& name : {std::string("main"), function}) {
                const uint64_t offset = std::hash<std::string>()(name) % 100'000;
                event.caller = stacks.frame({stacks.module({.path = "/app"}), offset, {{name, "app.c", 1}}});
                event.stack = stacks.stack(event.stack, event.caller);
            }
            return event;
        });
    }

    recorder::RecordingStore& store_;
    StreamWriter writer_;
    Nanoseconds now_;
    std::mt19937_64 random_{1};
    std::map<Address, Bytes> resident_;
    Address next_{uint64_t{1} << 32};
};

class DaysOfRecording : public ::testing::Test {
protected:
    DaysOfRecording() { service.allocate("load_table", 200 * kOneMebibyte); }

    void runWith(const std::function<void(int step)>& atEachStep) {
        for (int step = 0; step < kStepsOfRun; ++step) {
            atEachStep(step);
            service.serve();
        }
        service.stop();
    }
    nlohmann::json report(const Words& flags = {}) {
        if (!std::exchange(isClosed, true)) store.close();
        const Outcome outcome = heapscape(Words{"report", "--json", path} + flags);
        EXPECT_EQ(outcome.status, 0) << outcome.err;
        return nlohmann::json::parse(outcome.out);
    }
    std::string ask(const std::string& query) { return heapscape({"sql", "--csv", path, query}).out; }

    Scratch scratch;
    const std::string path = scratch / "t.heapscape";
    recorder::RecordingStore store{path, Overwrite::No, Bytes{384 << 10}};
    LongService service{store, LongService::describe(StreamId{1})};
    bool isClosed = false;
};

TEST_F(DaysOfRecording, ShowALeakThatTheWindowAloneHides) {
    runWith([&](int) { service.allocate("remember_session", 16 << 10); });
    const nlohmann::json json = report();
    ASSERT_EQ(json["verdict"], "growth");
    EXPECT_EQ(json["findings"][0]["function"], "remember_session");
    EXPECT_NEAR(json["findings"][0]["bytes_per_hour"], kStepsPerHour * (16 << 10), 100);
    EXPECT_EQ(json["history"]["gaining_sites"][0]["function"], "remember_session");
    EXPECT_EQ(json["history"]["gaining_sites"].size(), 1);
    EXPECT_THAT(heapscape({"report", path}).out, HasSubstr("2.25 MiB a day"));
    EXPECT_THAT(ask("select min(live_bytes) from history_sites where site = 'load_table'"),
                HasSubstr("\n209715200"));
    EXPECT_THAT(ask("select count(*) > 20, sum(h.live_bytes != a.live_bytes), sum(total != resident_bytes) "
                    "from history h "
                    "join history_arenas a using (time_ns)"),
                HasSubstr("\n1,0,0"));

    const std::string copy = scratch / "copy.heapscape";
    ASSERT_EQ(heapscape({"snapshot", path, "-o", copy}).status, 0);
    EXPECT_EQ(heapscape({"symbolize", copy}).status, 0);
    EXPECT_EQ(heapscape({"check", copy}).status, 0);
    EXPECT_EQ(nlohmann::json::parse(heapscape({"report", "--json", copy}).out)["history"], json["history"]);

    Database(path, Database::Access::Write, path)
        .executeScript("UPDATE history SET packed_point = x'00' WHERE rowid % 2");
    EXPECT_EQ(heapscape({"check", path}).status, 1);
    EXPECT_THAT(report()["explanation"].dump(), HasSubstr("history from before the window is damaged"));
    // As in format version 1.
    Database(path, Database::Access::Write, path).executeScript("DROP TABLE history");
    EXPECT_EQ(report()["verdict"], "healthy");
    EXPECT_TRUE(report()["history"].is_null());
    EXPECT_EQ(heapscape({"check", path}).status, 0);
}

TEST_F(DaysOfRecording, LeaveAServiceHealthyThatIsOnTheRisingSideOfASwing) {
    std::vector<Address> cache;
    runWith([&](int step) {
        if (step % (kStepsOfRun / 4) == 0) {
            for (const Address block : std::exchange(cache, {})) service.release(block);
        }
        cache.push_back(service.allocate("cache_page", kOneMebibyte));
    });
    const nlohmann::json json = report();
    EXPECT_EQ(json["verdict"], "healthy");
    EXPECT_THAT(json["explanation"].dump(), HasSubstr("fell again each time"));
}

TEST_F(DaysOfRecording, TellAPeakThatHasRolledOut) {
    runWith([&](int step) {
        if (step != kStepsOfRun / 3) return;
        const Address block = service.allocate("export_all", 800 * kOneMebibyte);
        service.serve();
        service.release(block);
    });
    const nlohmann::json json = report();
    EXPECT_EQ(json["peak_resident_bytes"], 200 * kOneMebibyte);
    EXPECT_EQ(json["history"]["peak_resident_bytes"], 1000 * kOneMebibyte);
    ASSERT_EQ(json["findings"].size(), 1);
    EXPECT_EQ(json["findings"][0]["cause"], "burst");
    EXPECT_EQ(json["findings"][0]["function"], "export_all");
    EXPECT_EQ(json["findings"][0]["bytes"], 800 * kOneMebibyte);
}

TEST_F(DaysOfRecording, ShowMappingsThatPileUp) {
    runWith([&](int) { service.map("open_segment", 32 << 10); });
    const nlohmann::json json = report();
    ASSERT_EQ(json["verdict"], "outside-malloc");
    EXPECT_EQ(json["findings"][0]["function"], "open_segment");
    EXPECT_NEAR(json["findings"][0]["bytes_per_hour"], kStepsPerHour * (32 << 10), 100);
    EXPECT_THAT(ask("select distinct site, kind, resident_bytes / mappings from history_mappings"),
                HasSubstr(R"("open_segment","private",32768)"));
}

TEST_F(DaysOfRecording, NameTheWorkerThatLeaks) {
    LongService worker = service.fork(StreamId{2});
    runWith([&](int) {
        worker.allocate("remember_session", 16 << 10);
        worker.serve();
    });
    worker.stop();
    EXPECT_EQ(report({"--pid", "1"})["verdict"], "healthy");
    const nlohmann::json json = report({"--pid", "2"});
    ASSERT_EQ(json["verdict"], "growth");
    EXPECT_EQ(json["findings"][0]["function"], "remember_session");
    EXPECT_EQ(json["history"]["points"][0]["live_bytes"], 200 * kOneMebibyte + (16 << 10));
}

}  // namespace
}  // namespace heapscape::testing
