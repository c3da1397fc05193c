// When a rolling window moves, and how far. It only does sums; the caller measures the file and moves it.
//
// The limit is for the file and its log together. A move replaces the baselines in one transaction, so for a
// moment they are on disk twice. What is left after that, the log's usual size and what is recorded during a
// move is the room for *events*, with all else that is no baseline.
//
// A move rewrites every live block, however few events it drops. So moves are spaced by the size of the
// baselines, which bounds their cost for each recorded event. Where that and the limit conflict, the limit
// gives way, and the user is told.
#pragma once

#include <optional>
#include <string>

#include "formats/types.h"

namespace heapscape::recorder {

class WindowBudget {
public:
    explicit WindowBudget(Bytes limit) : limit_(raw(limit)) {}

    // What the log may take between moves.
    Bytes log() const;
    // What the history of the dropped events should take. It is part of what is in use.
    Bytes history() const;
    // The fraction of the events to drop, if a move is due with this much of the file in use.
    std::optional<double> dueMove(Bytes used) const;
    // The same once recording has ended, when no room need be kept for more.
    std::optional<double> lastMove(Bytes used) const;

    struct Move {
        Bytes recordedMeanwhile;
        Bytes usedAfter;
        Bytes baselines;
    };
    void moved(const Move& move);
    // How much will be in use when the next move is applied. The file need be no larger.
    Bytes highWater() const { return Bytes{dueAt() + margin()}; }

    // If live blocks have ever crowded out the events: a sentence with the limit that would do.
    std::optional<std::string> warning() const;
    // The same, once for each limit that it advises.
    std::optional<std::string> takeNews();

private:
    uint64_t advisedLimit() const;
    uint64_t margin() const;
    uint64_t room() const;
    uint64_t spacing() const;
    uint64_t dueAt() const;
    std::optional<double> fractionToLeave(uint64_t events, Bytes used) const;

    uint64_t limit_;
    Move last_{};
    uint64_t largestBaselines_ = 0;
    uint64_t announcedLimit_ = 0;
};

}  // namespace heapscape::recorder
