// The difference between two sets of replicates, with its 95% interval by Student's t on their pooled
// variance, as ministat works it out.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

namespace heapscape::analysis {

struct Spread {
    size_t count = 0;
    double mean = 0;
    double deviation = 0;
};

// Of at least one value.
Spread spreadOf(std::span<const double> values);

struct Difference {
    double base = 0;
    double change = 0;
    std::optional<double> margin{};  // half the interval; none if each side was measured once

    // Whether the interval excludes zero and the change passes 1% of the base.
    bool isShown() const;
};

Difference differenceBetween(const Spread& base, const Spread& other);
// Half the 95% interval of one mean; 0 for a single value.
double marginOf(const Spread& spread);

}  // namespace heapscape::analysis
