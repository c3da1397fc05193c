#include "tests/runtimes/runtimes.h"

#include "formats/store/segment_cursor.h"

namespace heapscape::testing {

std::vector<Runtime> runtimesOf(const std::string& family, const std::string& program) {
    std::vector<Runtime> runtimes;
    const char* folder = std::getenv("HEAPSCAPE_RUNTIMES");
    std::error_code none;
    for (const auto& entry : std::filesystem::directory_iterator(folder != nullptr ? folder : "", none)) {
        std::string name = entry.path().filename();
        std::ranges::replace(name, '.', '_');
        if (name.starts_with(family)) runtimes.push_back({name, entry.path() / "bin" / program});
    }
    std::ranges::sort(runtimes, {}, &Runtime::name);
    runtimes.insert(runtimes.begin(), {"debian", "/usr/bin/" + program});
    return runtimes;
}

std::string TakenStack::functions(const std::string& module) const {
    std::string text;
    for (const Place& place : places) {
        if (module.empty() || place.module == module) text += place.line.function + ";";
    }
    return text;
}

void OnRuntime::SetUp() {
    if (!std::filesystem::exists(GetParam().program))
        GTEST_SKIP() << GetParam().program << " is not installed";
}

std::string OnRuntime::source(const std::string& name, const std::string& text) const {
    writeFile(scratch / name, text);
    return scratch / name;
}

Words OnRuntime::recordCommand(const Words& command, const Words& flags) const {
    return Words{buildPath("bin/heapscape"), "record", "--force", "-o", trace} + flags + Words{"--"} +
           command;
}

std::string OnRuntime::record(const Words& command, const Words& flags, const Words& environment) {
    const Outcome outcome =
        run(recordCommand(command, flags), {.environment = environment, .directory = scratch.path()});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.out;
}

std::multimap<uint64_t, TakenStack> OnRuntime::stacksOfSizes(uint64_t least, uint64_t most) const {
    const TraceReader reader(trace);
    const Stacks& stacks = reader.stacks();
    std::multimap<uint64_t, TakenStack> found;
    for (const StreamInfo& stream : reader.streams()) {
        SegmentCursor cursor(reader, stream.id);
        while (const Segment* segment = cursor.next()) {
            for (const Event& event : segment->events) {
                if (!event.allocates() || raw(event.size) < least || raw(event.size) > most) continue;
                TakenStack taken{{}, stacks.isCutShort(event.stack)};
                for (const FrameId frame : stacks.framesOf(event.stack)) {
                    const std::filesystem::path module = stacks.module(stacks.frame(frame).module).path;
                    for (const SourceLine& line : stacks.linesOf(frame))
                        taken.places.push_back({line, module.filename()});
                }
                found.emplace(raw(event.size), std::move(taken));
            }
        }
    }
    return found;
}

std::string OnRuntime::output(const Words& arguments) const {
    const Outcome outcome = heapscape(arguments);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.out;
}

nlohmann::json OnRuntime::report(const Words& flags) const {
    return nlohmann::json::parse(output(Words{"report", trace, "--json"} + flags));
}

uint32_t lineWith(const std::string& source, const std::string& text) {
    const std::string before = source.substr(0, source.find(text));
    return static_cast<uint32_t>(std::ranges::count(before, '\n')) + 1;
}

}  // namespace heapscape::testing
