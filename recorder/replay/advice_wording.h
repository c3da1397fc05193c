// Advice in words, for the command and the window alike. All of it is safe for a terminal.
#pragma once

#include "recorder/replay/advice.h"

namespace heapscape::replay {

// What it saves and costs, and how to apply it, a line each.
std::vector<std::string> describeRecommendation(const Recommendation& recommendation);
std::string describeLackOfAdvice(const Advice& advice);
std::string describeCodeChange(const CodeChange& change);
std::string describeUnreplayed(const analysis::Finding& finding);

}  // namespace heapscape::replay
