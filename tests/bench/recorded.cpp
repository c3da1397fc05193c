#include "tests/bench/recorded.h"

#include "formats/store/trace_reader.h"

namespace heapscape::bench {

using namespace testing;

Words CostedProgram::behind(const Words& wrapper) const {
    return command.empty() ? workload(name, wrapper) : wrapper + command;
}

const std::vector<CostedProgram>& costedPrograms() {
    static const std::vector<CostedProgram> programs = [] {
        std::vector<CostedProgram> all;
        for (const std::string& name : workloadNames() + Words{"shell"}) all.push_back({name});
        const std::string threads = buildPath("tests/bench-busy_threads");
        // The first waits for memory at every call. The second computes between its calls.
        all.push_back({"threads-cold", false, {threads, "2", "6000000", "1000000", "0"}});
        all.push_back({"threads-warm", false, {threads, "2", "6000000", "10000", "110"}});
        return all;
    }();
    return programs;
}

Words recordTo(const std::string& trace, const Words& flags) {
    return Words{buildPath("bin/heapscape"), "record", "--force", "-o", trace} + flags + Words{"--"};
}

StreamInfo losslessStream(const std::string& trace) {
    StreamInfo stream = TraceReader(trace).streams().at(0);
    if (stream.hasGaps || stream.ending != Ending::Exited) throw std::runtime_error(trace + " is incomplete");
    return stream;
}

}  // namespace heapscape::bench
