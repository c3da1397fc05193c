#include "formats/stacks.h"

#include <fmt/format.h>

#include <cmath>

#include "formats/properties.h"

namespace heapscape {

std::vector<FrameId> Stacks::framesOf(StackId stack) const {
    std::vector<FrameId> result;
    for (; stack > StackId::CutShort; stack = node(stack).parent) result.push_back(node(stack).frame);
    return result;
}

bool Stacks::isCutShort(StackId stack) const {
    while (stack > StackId::CutShort) stack = node(stack).parent;
    return stack == StackId::CutShort;
}

std::vector<SourceLine> Stacks::linesOf(FrameId id) const {
    const Frame& found = frame(id);
    if (!found.lines.empty()) return found.lines;
    if (&found == &frames.front()) return {{.function = "(unknown)"}};
    const std::string& path = module(found.module).path;
    const std::string name = path.substr(path.rfind('/') + 1);
    return {{.function = fmt::format("{}{}{:#x}", name, name.empty() ? "" : "+", found.offset)}};
}

StackSampling::StackSampling(const StreamInfo& stream) {
    if (stream.stacks != StackMode::Sampled) return;
    period_ = static_cast<double>(property::number(stream.properties, property::kSamplePeriod).value_or(0));
    bias_ = static_cast<double>(property::number(stream.properties, property::kSampleBias).value_or(0));
}

double StackSampling::probability(Bytes size, uint8_t thinning) const {
    if (period_ == 0) return 1;
    return -std::expm1(-std::max(static_cast<double>(raw(size)) + bias_, 1.0) / (period_ * (1 << thinning)));
}

}  // namespace heapscape
