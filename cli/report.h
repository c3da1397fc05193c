// The report, for a command that makes a trace and then explains it.
#pragma once

#include "cli/trace_options.h"

namespace heapscape::cli {

// The options that choose its form, but not what it is about.
struct ReportForm {
    bool json = false;
    bool sizeClasses = false;
    std::string top;
    std::vector<std::string> conditions;

    void declare(Command& command);
    // Throws Error, so that a mistake shows before any long work.
    void check() const;
};

// Returns the exit status.
int printReport(const std::string& file, const ReportForm& form, TerminalProgress& progress);

}  // namespace heapscape::cli
