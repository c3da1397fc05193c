#include "recorder/replay/isolation.h"

#include <deque>

#include "formats/error.h"

namespace heapscape::replay {

bool canIsolate(const analysis::Sites& sites, analysis::Origin origin) {
    return sites.heap().stream().stacks == StackMode::All ||
           sites.siteOf({origin.caller}) == sites.siteOf(origin);
}

Script writeIsolatingScript(std::shared_ptr<const TraceReader> reader, const analysis::Sites& sites,
                            analysis::Span span, const std::vector<analysis::BlockFilter>& filters,
                            const analysis::Progress& progress) {
    const StreamInfo& stream = sites.heap().stream();
    std::deque<analysis::BlockMatcher> matchers;
    for (const analysis::BlockFilter& filter : filters) matchers.emplace_back(sites, filter);
    const auto matches = [&](analysis::Origin origin) {
        return std::ranges::any_of(matchers,
                                   [&](analysis::BlockMatcher& one) { return one.matchesOrigin(origin); });
    };
    bool missesSome = false;
    const auto isolation = [&](const Event& event) {
        if (stream.stacks == StackMode::All) return matches({event.caller, event.stack});
        if (matches({event.caller})) return true;
        missesSome = missesSome || (event.stack != StackId::None && matches({event.caller, event.stack}));
        return false;
    };
    Script script = writeScript(std::move(reader), stream.id, span, isolation, progress);
    if (missesSome) {
        script.departures.emplace_back(
            "The pool has only the blocks for which the function calls malloc itself. Record with --stacks "
            "all to isolate those that it gets through other functions too.");
    }
    return script;
}

Script writeScriptIsolatingFunctions(const std::shared_ptr<const TraceReader>& reader,
                                     const analysis::Sites& sites, analysis::Span span,
                                     const std::vector<std::string>& functions,
                                     const analysis::Progress& progress) {
    std::vector<analysis::BlockFilter> filters;
    for (const std::string& function : functions) filters.push_back({.function = function});
    Script script = writeIsolatingScript(reader, sites, span, filters, progress);
    if (script.isolatedBlocks != 0) return script;
    if (script.stream.stacks != StackMode::All) {
        throw Error(reader->path(),
                    "the function to isolate does not call malloc itself for any block of up to 4 KiB",
                    "check its name in `heapscape report`; if it calls malloc through others, as any Python "
                    "function does, record with "
                    "--stacks all");
    }
    throw Error(reader->path(), "no block of up to 4 KiB comes from the function to isolate",
                "`heapscape report` names the sites that pin memory");
}

}  // namespace heapscape::replay
