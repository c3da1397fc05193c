#include "analysis/sites/sites.h"

#include "analysis/sites/wrappers.h"

namespace heapscape::analysis {
namespace {

// How far below a function such as pool_alloc its helpers are looked for.
constexpr uint8_t kMostAllocatorHelpers = 3;
// From _start to main: itself, and the C library's two.
constexpr size_t kMostFramesAboveMain = 3;

}  // namespace

// The site of every stack.
class Sites::Choices {
public:
    // The most telling line of a stack; of equals, the innermost.
    struct Choice {
        StackId node = StackId::None;
        SiteId position{};
        LineRole role = LineRole::Allocator;
        uint8_t helpersToCome = 0;  // that an allocator at the stack's inner end may still have below it
    };

    Choices(const Heap& heap, const std::vector<std::string>& skipped,
            const std::set<std::string>* wrapperNames)
        : skipFrames(skipped), lines(heap.stacks(), skipped) {
        const Stacks& stacks = heap.stacks();
        if (wrapperNames == nullptr) wrappers = findWrappers(stacks, lines, heap.stackProfiles());
        for (uint32_t frame = 0; wrapperNames != nullptr && frame < stacks.frames.size(); ++frame) {
            for (const LineTable::Line& line : lines.of(FrameId{frame})) {
                if (wrapperNames->contains(lines.functions()[line.function])) wrappers.insert(line.site);
            }
        }
        ofStacks_.resize(stacks.nodes.size());
        for (uint32_t node = raw(StackId::CutShort) + 1; node < stacks.nodes.size(); ++node)
            ofStacks_[node] = chooseFor(stacks, StackId{node});
    }

    Choice of(Origin origin) const {
        if (origin.stack > StackId::CutShort && raw(origin.stack) < ofStacks_.size())
            return ofStacks_[raw(origin.stack)];
        return extend({}, StackId::None, origin.caller);
    }

    const std::vector<std::string> skipFrames;
    const LineTable lines;
    std::set<SiteId> wrappers;

private:
    // Native code without its source may be anyone's, as a server that embeds an interpreter is, or a library
    // in an environment's own folder. So it gives way to any line of a script.
    bool saysMore(const LineTable::Line& inner, LineRole role, const Choice& outer) const {
        const LineTable::Line& chosen = lines.at(outer.position);
        if (outer.role < LineRole::Runtime && inner.isScript != chosen.isScript &&
            !(inner.isScript ? chosen : inner).hasSource &&
            (inner.isScript ? role : outer.role) < LineRole::Library)
            return inner.isScript;
        // Stripping leaves Go's lines, but not even the names of the C functions that cgo puts beside them.
        if (!inner.isNamed && chosen.hasSource && outer.role == LineRole::Own &&
            inner.module == chosen.module)
            return false;
        return role <= outer.role;
    }

    // What `outer` becomes with one more frame at its inner end. No line counts for more than `best`.
    Choice extend(Choice outer, StackId node, FrameId frame, LineRole best = LineRole::Own) const {
        const std::span<const LineTable::Line> inlined = lines.of(frame);
        const auto last = static_cast<uint32_t>(inlined.size() - 1);
        // Among wrappers alone, the function that called malloc stands for the rest.
        Choice choice = outer.role >= LineRole::Runtime ? Choice{node, {frame, last}} : outer;
        choice.helpersToCome = outer.helpersToCome;
        for (uint32_t i = last + 1; i-- > 0;) {
            const LineTable::Line& line = inlined[i];
            if (line.role == LineRole::Allocator) {
                choice.helpersToCome = kMostAllocatorHelpers;
            } else if (choice.helpersToCome != 0 && (line.soundsLikeAllocator || !line.isNamed)) {
                --choice.helpersToCome;
            } else {
                choice.helpersToCome = 0;
                const LineRole role = std::max(line.role, best);
                // A wrapper gives way only to another line of the user's.
                if (choice.role == LineRole::Own && wrappers.contains(line.site)) continue;
                if (role < LineRole::Runtime && saysMore(line, role, choice))
                    choice = {node, {frame, i}, role};
            }
        }
        return choice;
    }

    // A packaged daemon's main may do no more than call the library that has its logic, and without its
    // source it tells the user nothing.
    bool isEntryOfPackagedProgram(const Stacks& stacks, StackId node) const {
        const Frame& frame = stacks.frame(stacks.node(node).frame);
        if (!lines.moduleOf(frame).isInstalled || (!frame.lines.empty() && frame.lines.front().line != 0))
            return false;
        for (size_t above = 0; above <= kMostFramesAboveMain; ++above) {
            const Frame& outer = stacks.frame(stacks.node(node).frame);
            node = stacks.node(node).parent;
            if (node == StackId::None) return outer.module == frame.module;
            if (above != 0 && !lines.moduleOf(outer).isRuntime) break;
        }
        return false;
    }

    Choice chooseFor(const Stacks& stacks, StackId id) const {
        const StackNode& node = stacks.node(id);
        Choice outer = node.parent < id ? ofStacks_[raw(node.parent)] : Choice{};
        if (stacks.frame(stacks.node(node.parent).frame).module != stacks.frame(node.frame).module)
            outer.helpersToCome = 0;
        return extend(outer, id, node.frame,
                      isEntryOfPackagedProgram(stacks, id) ? LineRole::UnnamedLibrary : LineRole::Own);
    }

    std::vector<Choice> ofStacks_;
};

Sites::Sites(const Heap& heap, const std::vector<std::string>& skipFrames)
    : heap_(heap), choices_(std::make_shared<const Choices>(heap, skipFrames, nullptr)) {}

Sites::Sites(const Heap& heap, const std::vector<std::string>& skipFrames,
             const std::set<std::string>& wrappers)
    : heap_(heap), choices_(std::make_shared<const Choices>(heap, skipFrames, &wrappers)) {}

Sites::Sites(const Heap& heap, const Sites& like) : heap_(heap), choices_(like.choices_) {}

SiteId Sites::siteOf(Origin origin) const {
    return choices_->lines.at(choices_->of(origin).position).site;
}

bool Sites::isOwn(SiteId site) const {
    return choices_->lines.at(site).role == LineRole::Own && !isWrapper(site);
}

bool Sites::isWrapper(SiteId site) const {
    const LineTable::Line& line = choices_->lines.at(site);
    return site.frame != FrameId::None &&
           (line.role >= LineRole::Runtime || choices_->wrappers.contains(line.site));
}

const std::vector<std::string>& Sites::skipFrames() const {
    return choices_->skipFrames;
}

std::set<std::string> Sites::wrapperFunctions() const {
    std::set<std::string> names;
    for (const SiteId site : choices_->wrappers) names.insert(lineOf(site).function);
    return names;
}

SourceLine Sites::lineOf(SiteId site) const {
    const std::vector<SourceLine> lines = heap_.stacks().linesOf(site.frame);
    return lines[std::min<size_t>(site.line, lines.size() - 1)];
}

std::vector<SiteId> Sites::pathFromSite(Origin origin) const {
    const Choices::Choice choice = choices_->of(origin);
    std::vector<FrameId> frames = heap_.stacks().framesOf(choice.node);
    if (frames.empty()) frames.push_back(choice.position.frame);
    std::vector<SiteId> path;
    uint32_t line = choice.position.line;
    for (const FrameId frame : frames) {
        for (; line < choices_->lines.of(frame).size(); ++line) path.push_back({frame, line});
        line = 0;
    }
    return path;
}

std::vector<SourceLine> Sites::linesFromSite(Origin origin) const {
    std::vector<SourceLine> lines;
    for (const SiteId line : pathFromSite(origin)) lines.push_back(lineOf(line));
    return lines;
}

std::optional<SiteId> Sites::libraryBelow(Origin origin) const {
    const Stacks& stacks = heap_.stacks();
    const Choices::Choice choice = choices_->of(origin);
    if (choice.role != LineRole::Own) return std::nullopt;
    std::optional<SiteId> library;
    const auto lookAt = [&](FrameId frame, size_t lines) {
        for (uint32_t line = 0; line < lines; ++line) {
            const LineRole role = choices_->lines.at({frame, line}).role;
            if (role >= LineRole::ScriptPackage && role <= LineRole::UnnamedLibrary) library = {frame, line};
        }
    };
    for (StackId node = origin.stack; node > std::max(choice.node, StackId::CutShort);
         node = stacks.node(node).parent)
        lookAt(stacks.node(node).frame, choices_->lines.of(stacks.node(node).frame).size());
    lookAt(choice.position.frame, choice.position.line);
    return library;
}

}  // namespace heapscape::analysis
