#include "formats/stacks.h"

#include <fmt/format.h>

#include <cmath>

#include "formats/certain_stack.h"
#include "formats/languages.h"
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
    if (languageOf(path) != Language::Native) return {{.function = "(generated code)"}};
    const std::string name = path.substr(path.rfind('/') + 1);
    return {{.function = fmt::format("{}{}{:#x}", name, name.empty() ? "" : "+", found.offset)}};
}

StackSampling::StackSampling(const StreamInfo& stream) {
    if (stream.stacks != StackMode::Sampled) return;
    rate_ = {property::number(stream.properties, property::kSamplePeriod).value_or(0),
             property::number(stream.properties, property::kSampleBias).value_or(0)};
}

double StackSampling::probability(Bytes size, uint8_t thinning) const {
    const StackRate rate = rate_.thinnedBy(thinning);
    if (rate.period == 0 || thinning == kCertainStack) return 1;
    const double cost = static_cast<double>(raw(size)) + static_cast<double>(rate.bias);
    return -std::expm1(-std::max(cost, 1.0) / static_cast<double>(rate.period));
}

}  // namespace heapscape
