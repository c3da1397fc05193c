// Prints what diff and advise found. docs/comparing.md lists the JSON keys.
#pragma once

#include "recorder/replay/advice.h"

namespace heapscape::cli {

enum class Markup : bool { Text, Markdown };

void printComparison(const analysis::Comparison& comparison, Markup markup);
// One is printed as it is, and several as a list under "traces".
void printComparisonsAsJson(const std::vector<analysis::Comparison>& comparisons);

void printAdvice(const replay::Advice& advice);
void printAdviceAsJson(const replay::Advice& advice);

}  // namespace heapscape::cli
