#include "recorder/collector/generated_code.h"

#include <fmt/format.h>

#include <numeric>

#include "recorder/probe/system.h"

namespace heapscape::recorder {
namespace {

// The process may be gone when its last dump is read, so replaced code must have been noticed before.
constexpr Nanoseconds kCodeCheckPeriod = milliseconds(500);
// A stack is seen this much later than it was taken, at most.
constexpr Nanoseconds kLongestMergeDelay = milliseconds(2000);
constexpr size_t kMostReadsAtEnd = 64;

}  // namespace

GeneratedCode::GeneratedCode(RecordingStore& store, int64_t pid, Language language)
    : store_(store),
      language_(language),
      kind_(language == Language::Java ? PerfMap::Kind::Dump : PerfMap::Kind::Log),
      map_(pid, kind_),
      memory_(Descriptor::reading(fmt::format("/proc/{}/mem", pid))) {
    finish();
}

std::optional<GeneratedCode::Surroundings> GeneratedCode::surroundingsOf(uint64_t pc) const {
    Surroundings bytes{};
    const auto first = static_cast<off_t>(pc - bytes.size() / 2);
    return pread(memory_.get(), bytes.data(), bytes.size(), first) == std::ssize(bytes) ? std::optional(bytes)
                                                                                        : std::nullopt;
}

// A compiler patches calls in code that lives on, so some bytes may differ.
bool GeneratedCode::hasBeenReplaced(uint64_t pc, const Sighting& sighting) const {
    const std::optional<Surroundings> now = sighting.surroundings ? surroundingsOf(pc) : std::nullopt;
    return now && std::inner_product(now->begin(), now->end(), sighting.surroundings->begin(), size_t{0},
                                     std::plus(), std::not_equal_to()) > now->size() / 2;
}

// A dump says nothing of what came after it.
bool GeneratedCode::mapCovers(Nanoseconds time) const {
    return kind_ == PerfMap::Kind::Log || time <= map_.writtenAt() + kLongestMergeDelay;
}

void GeneratedCode::add(AddressRange code, std::string_view name) {
    names_.assign(code, std::string(name));
    // A return address can be the very end of its piece, and never the start.
    for (auto next = sightings_.upper_bound(raw(code.begin));
         next != sightings_.end() && next->first <= raw(code.end);) {
        auto& [pc, sighting] = *next;
        if ((sighting.isNamed && kind_ == PerfMap::Kind::Log) || hasBeenReplaced(pc, sighting)) {
            next = sightings_.erase(next);
            hasChanged_ = true;
            continue;
        }
        if (!sighting.isNamed && mapCovers(sighting.time)) {
            sighting.isNamed = true;
            namedLate_.emplace_back(sighting.frame, parseGeneratedName(name, language_));
        }
        ++next;
    }
}

bool GeneratedCode::readMap() {
    const bool hasRead = map_.readOn(std::bind_front(&GeneratedCode::add, this));
    if (!namedLate_.empty()) {
        store_.write([named = std::exchange(namedLate_, {})](TraceWriter& trace) {
            for (const auto& [frame, line] : named) trace.setSourceLines(frame, {&line, 1});
        });
    }
    return hasRead;
}

bool GeneratedCode::update() {
    if (const Nanoseconds began = probe::monotonicTime(); began >= nextCheck_) {
        hasChanged_ |= std::erase_if(sightings_, [&](const auto& each) {
                           return hasBeenReplaced(each.first, each.second);
                       }) != 0;
        // However many there are, they take a small share of the merging thread's time.
        constexpr uint64_t kRestPerWork = 50;
        const Nanoseconds now = probe::monotonicTime();
        nextCheck_ = now + std::max(kCodeCheckPeriod, Nanoseconds{raw(now - began) * kRestPerWork});
    }
    readMap();
    return std::exchange(hasChanged_, false);
}

void GeneratedCode::finish() {
    for (size_t reads = 0; reads < kMostReadsAtEnd && readMap();) ++reads;
}

FrameId GeneratedCode::frameAt(StackInterner& stacks, uint64_t pc) {
    if (const auto known = sightings_.find(pc); known != sightings_.end()) return known->second.frame;
    const Nanoseconds now = probe::timeOn(CLOCK_REALTIME);
    const auto* piece = mapCovers(now) ? names_.find(Address{pc - 1}) : nullptr;
    const FrameId frame = piece != nullptr
                              ? stacks.frame(language_, parseGeneratedName(piece->value, language_))
                              : stacks.unnamedFrame(language_, pc);
    const bool isVouchedFor = piece != nullptr && kind_ == PerfMap::Kind::Log;
    sightings_[pc] = {frame, piece != nullptr, now, isVouchedFor ? std::nullopt : surroundingsOf(pc)};
    return frame;
}

}  // namespace heapscape::recorder
