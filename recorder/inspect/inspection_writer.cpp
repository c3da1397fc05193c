#include "recorder/inspect/inspection_writer.h"

#include <fmt/format.h>

#include "analysis/state/live_block.h"
#include "formats/allocator_settings.h"
#include "formats/properties.h"
#include "formats/text.h"

namespace heapscape::recorder {
namespace {

// A program's file may be replaced while it runs.
std::string programOf(const ImageFacts& facts) {
    return facts.executable.substr(0, facts.executable.rfind(" (deleted)"));
}

void describeInspected(const Inspection& inspection, const FoundHeap& heap, Properties& properties) {
    const ImageFacts& facts = inspection.facts;
    const bool hasBlocks = !inspection.survey.heaps.empty();
    const auto number = [](Bytes bytes) { return bytes == Bytes{} ? "" : std::to_string(raw(bytes)); };
    const std::pair<const char*, std::string> all[] = {
        {property::kExecutable, programOf(facts)},
        {property::kParentPid, std::to_string(facts.parentPid)},
        {property::kAllocatorPath, heap.path},
        {property::kAllocatorVersion, heap.version},
        {property::kAllocatorPrefix, heap.prefix},
        {property::kAllocatorSettings, settingsOf(facts, heap)},
        {property::kArenas, hasBlocks ? "seen" : ""},
        {property::kOwnMappings, "seen"},
        {property::kUnseenAllocators, inspection.survey.unseenAllocators},
        {property::kInspectedBy, inspection.method},
        {property::kWhyNoBlocks, inspection.survey.whyNone},
        {property::kCachedBytes, hasBlocks ? std::to_string(raw(heap.cachedBytes)) : ""},
        {property::kMovedThreshold, number(heap.movedThreshold)},
    };
    for (const auto& [key, value] : all) {
        properties.erase(key);
        if (!value.empty()) properties[key] = value;
    }
    for (const auto* warnings : {&facts.warnings, &inspection.survey.warnings, &heap.warnings}) {
        for (const std::string& sentence : *warnings) property::addWarning(properties, sentence);
    }
}

std::vector<Note> totalsOf(const Inspection& inspection) {
    const PageSampleInfo& info = inspection.facts.pages.info;
    std::vector<Note> notes{{.kind = NoteKind::Resident, .size = info.anonymous, .value = raw(info.swapped)}};
    if (const std::optional<Sharing>& sharing = inspection.sharing) {
        notes[0].address = Address{raw(sharing->resident.sharedMemory + sharing->resident.files)};
        notes.push_back({.kind = NoteKind::Proportional,
                         .address = Address{raw(sharing->proportional.anonymous)},
                         .size = sharing->proportional.total(),
                         .value = raw(sharing->proportional.sharedMemory)});
    }
    return notes;
}

BlockOrigin originNamed(const std::string& name, StackInterner& stacks) {
    const FrameId frame = frameNamed(name, stacks);
    return {frame, stacks.stack(StackId::None, frame)};
}

}  // namespace

std::string settingsOf(const ImageFacts& facts, const FoundHeap& heap) {
    std::vector<std::string> lines = facts.allocatorSettings;
    for (const auto& [option, value] : heap.options) {
        const AllocatorSettings settings(heap.allocator, heap.version, lines, heap.prefix);
        if (settings.current(option) == value) continue;
        const std::string line = settings.assignment(option, value);
        std::erase_if(
            lines, [&](const std::string& it) { return it.starts_with(line.substr(0, line.find('=') + 1)); });
        lines.push_back(line);
    }
    return lines.empty() ? "" : joined(lines, "\n") + "\n";
}

std::vector<NamedMemory> memoryBeside(const FoundHeap& heap, const Inspection& inspection,
                                      StackInterner& stacks) {
    std::vector<OtherMemory> other = inspection.other;
    for (const FoundHeap& beside : inspection.survey.heaps) {
        if (&beside == &heap) continue;
        for (const FoundRegion& region : beside.regions)
            other.push_back(
                {region.range, OwnMappingKind::OtherHeap, fmt::format("the {} heap", beside.allocator)});
    }
    std::ranges::sort(other, {}, [](const OtherMemory& it) { return it.range.begin; });
    std::vector<NamedMemory> named;
    named.reserve(other.size());
    for (const OtherMemory& it : other) named.push_back({it, originNamed(it.title, stacks)});
    return named;
}

NamedHeap InspectionWriter::nameBySize(FoundHeap heap) {
    NamedHeap named{std::move(heap), {}, std::vector<BlockOrigin>(analysis::kSizeClassCount)};
    named.kinds.reserve(named.heap.blocks.size());
    for (const FoundBlock& block : named.heap.blocks) {
        const size_t index = analysis::sizeClassIndex(block.usable());
        named.kinds.push_back(static_cast<HolderId>(index));
        if (named.origins[index].caller != FrameId::None) continue;
        const Bytes size = analysis::sizeClassAt(index);
        named.origins[index] = originNamed(raw(size) <= 1024 ? fmt::format("{}-byte block", raw(size))
                                                             : "block of up to " + formatBytes(size),
                                           stacks_);
    }
    return named;
}

InspectedStream& InspectionWriter::streamFor(Process& process, const Inspection& inspection,
                                             const FoundHeap& heap, Nanoseconds time) {
    for (InspectedStream& stream : process.streams) {
        if (stream.info().allocator == heap.allocator) return stream;
    }
    const ImageFacts& facts = inspection.facts;
    const bool isPool = !process.streams.empty();
    const StreamId before = lastStreams_[facts.pid];
    const StreamInfo info{.id = StreamId{++streamCount_},
                          .pid = facts.pid,
                          .parent = before != StreamId::None ? before : lastStreams_[facts.parentPid],
                          .pool = isPool ? heap.allocator : "",
                          .command = facts.command,
                          .allocator = heap.allocator,
                          .stacks = StackMode::All,
                          .beginning = Beginning::Baseline,
                          .startTime = time};
    if (!isPool) lastStreams_[facts.pid] = info.id;
    return process.streams.emplace_back(info, trace_);
}

std::optional<std::string> InspectionWriter::add(Inspection inspection, Nanoseconds time) {
    const ImageFacts& facts = inspection.facts;
    if (const auto known = processes_.find(facts.pid); known != processes_.end()) {
        StreamInfo& main = known->second.streams.front().info();
        const auto isMain = [&](const FoundHeap& heap) { return heap.allocator == main.allocator; };
        const bool isSameProgram =
            property::text(main.properties, property::kExecutable).value_or("") == programOf(facts);
        if (isSameProgram && !main.allocator.empty() &&
            std::ranges::none_of(inspection.survey.heaps, isMain)) {
            property::addWarning(main.properties, "Some inspections found no heap, and were left out.");
            return inspection.survey.whyNone;
        }
        if (!isSameProgram || main.allocator.empty() != inspection.survey.heaps.empty())
            end(facts.pid, isSameProgram ? Ending::Stopped : Ending::Execed, time);
    }
    Process& process = processes_[facts.pid];
    ++process.inspections;
    process.longestPause = std::max(process.longestPause, inspection.pause.value_or(Nanoseconds{}));

    std::vector<FoundHeap> none(1);
    std::vector<FoundHeap>& heaps = inspection.survey.heaps.empty() ? none : inspection.survey.heaps;
    std::vector<std::vector<NamedMemory>> others(heaps.size());
    for (size_t i = 0; i < heaps.size(); ++i) others[i] = memoryBeside(heaps[i], inspection, stacks_);
    std::optional<BlockKinds>& kinds = inspection.kinds;
    const std::vector<BlockOrigin> origins =
        kinds ? internKinds(*kinds, stacks_) : std::vector<BlockOrigin>();
    for (size_t i = 0; i < heaps.size(); ++i) {
        InspectedStream& stream = streamFor(process, inspection, heaps[i], time);
        Properties& properties = stream.info().properties;
        describeInspected(inspection, heaps[i], properties);
        properties[property::kInspections] = std::to_string(process.inspections);
        if (inspection.pause) properties[property::kPause] = std::to_string(raw(process.longestPause));
        NamedHeap named = kinds ? NamedHeap{std::move(heaps[i]), std::move(kinds->ofBlocks[i]), origins}
                                : nameBySize(std::move(heaps[i]));
        trace_.addStacks(stacks_.takeNew());
        stream.add(time, std::move(named), std::move(others[i]), facts.pages, totalsOf(inspection));
        if (kinds && stream.info().pool.empty()) stream.addScan(summariseKinds(*kinds, origins));
    }
    return std::nullopt;
}

void InspectionWriter::end(int64_t pid, Ending ending, Nanoseconds time) {
    const auto process = processes_.extract(pid);
    if (!process) return;
    for (InspectedStream& stream : process.mapped().streams) stream.finish(ending, time);
}

void InspectionWriter::endAll(Nanoseconds time) {
    while (!processes_.empty()) end(processes_.begin()->first, Ending::Stopped, time);
}

}  // namespace heapscape::recorder
