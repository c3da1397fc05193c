// Small pieces of the sentences that analysis writes.
#pragma once

#include <string>

#include "analysis/sites/sites.h"

namespace heapscape::analysis {

// "1 block", "2,500 blocks".
std::string counted(uint64_t count, const std::string& one, const std::string& several = "");
// "thread 43 (worker)".
std::string threadName(const ThreadInfo& thread);
// "12%"; "-" for a share of nothing.
std::string percent(Bytes part, Bytes whole);
// "12.5 s (event 1,200)", or "event 1,200" without a clock.
std::string describeInstant(const Heap& heap, Instant instant);
// "parse (reader.c:12)". Safe for a terminal, and shortened if very long.
std::string describeLine(const SourceLine& line);
// Likewise; it says so if the site is a wrapper whose callers are unknown.
std::string describeSite(const Sites& sites, SiteId site);
// "parse (reader.c:12) < load < main"
std::string describeSiteWithCallers(const Sites& sites, SiteId site, Origin origin);

}  // namespace heapscape::analysis
