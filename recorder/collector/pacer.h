// Decides how much the collector spends on one image's events, so that it gives way before a thread of the
// program has to wait. It is given the time and the figures, and makes no system call.
//
// With time to spare, segments are compact and are encoded where they are merged. When that thread is loaded
// and a core is idle, a pool encodes them. When it falls behind all the same, or the program wants every
// core, they are quick. Stacks are thinned a little at high rates, and more for as long as time is short.
#pragma once

#include <functional>
#include <optional>

#include "formats/codec/segment.h"

namespace heapscape::recorder {

struct Pace {
    Encoding encoding = Encoding::Compact;
    bool usesPool = false;
    uint8_t stackThinning = 0;

    bool operator==(const Pace&) const = default;
};

class Pacer {
public:
    struct Merge {
        Nanoseconds began;
        Nanoseconds ended;
        uint64_t records = 0;
        double backlog = 0;  // Merger::backlog()
    };
    // How many of the collector's cores have lately been idle, if that is known. Asked only at high rates.
    using IdleCores = std::function<std::optional<double>()>;

    explicit Pacer(IdleCores idleCores) : idleCores_(std::move(idleCores)) {}

    // Returns the pace from now on.
    Pace after(const Merge& merge);

private:
    bool isFallingBehind(const Merge& merge) const;
    void giveWay(Nanoseconds now);
    void review(Nanoseconds now);

    IdleCores idleCores_;
    std::optional<Merge> last_;
    // Since the last review.
    Nanoseconds reviewed_;
    Nanoseconds merging_;
    uint64_t records_ = 0;

    double rate_ = 0;        // records a second
    double pooledRate_ = 0;  // at which the pool was called in; 0 while it is not in use
    bool lacksCores_ = false;
    Nanoseconds behindUntil_;
    Nanoseconds spell_;  // for which it last counted as behind
    Nanoseconds gaveWay_;
    uint8_t stepsBehind_ = 0;
};

}  // namespace heapscape::recorder
