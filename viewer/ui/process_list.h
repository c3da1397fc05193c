// The processes that the start page offers, as plain values.
#pragma once

#include "viewer/paint/sheet.h"

namespace heapscape::viewer {

struct RunningProcess {
    int64_t pid = 0;
    QString name{};
    QString command{};  // without its passwords and tokens
    QString user{};
    Bytes anonymous{};  // resident, as the kernel counts it
    Bytes resident{};
};

// Those with the most anonymous memory first. Ours is left out, and so is what has no memory of its own.
std::vector<RunningProcess> listRunningProcesses();

// Those that have each word of the filter in their command, name or user, or as their number. A row's key is
// its process's number.
Sheet runningSheet(const std::vector<RunningProcess>& processes, const QString& filter);

}  // namespace heapscape::viewer
