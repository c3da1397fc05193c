#include "recorder/replay/isolation.h"

#include <deque>

#include "formats/error.h"

namespace heapscape::replay {

Script writeIsolatingScript(std::shared_ptr<const TraceReader> reader, const analysis::Sites& sites,
                            const std::vector<analysis::BlockFilter>& filters,
                            const analysis::Progress& progress) {
    const std::string file = reader->path();
    const StreamInfo& stream = sites.heap().stream();
    if (stream.stacks != StackMode::All)
        throw Error(file, "isolating a site needs every block's stack", "record again with --stacks all");
    std::deque<analysis::BlockMatcher> matchers;
    for (const analysis::BlockFilter& filter : filters) matchers.emplace_back(sites, filter);
    const auto isolation = [&](const Event& event) {
        return std::any_of(matchers.begin(), matchers.end(), [&](analysis::BlockMatcher& matcher) {
            return matcher.matchesOrigin({event.caller, event.stack});
        });
    };
    return writeScript(std::move(reader), stream.id, isolation, progress);
}

Script writeScriptIsolatingFunctions(const std::shared_ptr<const TraceReader>& reader,
                                     const analysis::Sites& sites, const std::vector<std::string>& functions,
                                     const analysis::Progress& progress) {
    std::vector<analysis::BlockFilter> filters;
    for (const std::string& function : functions) filters.push_back({.function = function});
    Script script = writeIsolatingScript(reader, sites, filters, progress);
    if (script.isolatedBlocks == 0) {
        throw Error(reader->path(), "no block of up to 4 KiB comes from the function to isolate",
                    "`heapscape report` names the sites that pin memory");
    }
    return script;
}

}  // namespace heapscape::replay
