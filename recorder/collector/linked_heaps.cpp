#include "recorder/collector/linked_heaps.h"

#include <fmt/format.h>

#include <algorithm>

#include "formats/allocator_settings.h"
#include "formats/properties.h"
#include "formats/text.h"
#include "recorder/collector/image_description.h"

namespace heapscape::recorder {

using probe::PatchAnswer;
using probe::RecordKind;

namespace {

std::string fileNameOf(const std::string& path) {
    return std::filesystem::path(path).filename();
}

}  // namespace

std::string withBuiltIn(const Properties& process, const std::string& variable, const std::string& builtIn) {
    std::string lines;
    std::string options = builtIn.find('\n') == std::string::npos ? builtIn : "";
    for (const std::string& line :
         split(property::text(process, property::kAllocatorSettings).value_or(""), '\n')) {
        if (line.starts_with(variable + "=")) {
            options += (options.empty() ? "" : ",") + line.substr(variable.size() + 1);
        } else {
            lines += line + '\n';
        }
    }
    return options.empty() ? lines : fmt::format("{}{}={}\n", lines, variable, options);
}

LinkedHeaps::LinkedHeaps(Shared shared, probe::ImageHeader& header, ImageStreams& streams,
                         UnseenWatch& unseen, Lineage& lineage)
    : shared_(shared), answer_(header.patchAnswer), streams_(streams), unseen_(unseen), lineage_(lineage) {}

void LinkedHeaps::adopt(const HeapDescription& heap) {
    Properties& properties = streams_.heap().info().properties;
    const std::string path(property::text(heap.properties, property::kAllocatorPath).value_or(""));
    unseen_.leaveOut(heap.allocator, path, properties);
    withdrawBypassWarning(properties, path);
    streams_.describe(heap);
    lineage_.revise(streams_.heap().info(), streams_.descriptions());
}

void LinkedHeaps::handle(const Record& record, const ModuleMap& modules) {
    if (record.head.detail == 0 || record.head.detail >= probe::kMaxHeaps) throw BrokenRing();
    const probe::HeapNumber number{record.head.detail};
    if (record.head.kind == RecordKind::Patched)
        return settle(number, record.value(), record.textAfter<probe::ValueRecord>());
    if (record.head.kind == RecordKind::LibcHeap) {
        HeapDescription libc{number,
                             "glibc",
                             {{property::kAllocatorPath, record.textAfter<probe::ValueRecord>()},
                              {property::kMaps, "inferred"}}};
        if (record.value() != 0) libc.properties[property::kArenas] = "seen";
        return adopt(libc);
    }
    const auto question = record.as<probe::PatchQuestion>();
    answer_.heard = static_cast<uint32_t>(question.serial);
    answer_.verdict = answer(question, modules.find(question.module));
    answer_.answered = static_cast<uint32_t>(question.serial);
    probe::wakeAll(answer_.answered);
}

PatchAnswer::Verdict LinkedHeaps::answer(const probe::PatchQuestion& question, const LoadedModule* module) {
    offer_.reset();
    const auto isMalloc = [](const UnseenAllocator* each) {
        return each->kind == UnseenAllocator::Kind::Malloc;
    };
    if (!shared_.planner || module == nullptr || !module->file ||
        std::ranges::none_of(shared_.signs.resultFor(*module).get(), isMalloc))
        return PatchAnswer::Verdict::NoSuchAllocator;
    std::optional<PlannedAllocator> found = shared_.planner(*module, question);
    if (!found) return PatchAnswer::Verdict::NoSuchAllocator;
    Offer offer{std::move(*found), unseen_.pathOf(module->id)};
    PlannedAllocator& planned = offer.planned;
    if (planned.area.size() > sizeof answer_.area || planned.patches.size() > std::size(answer_.patches))
        planned.obstacle = "its code is in too many pieces";
    if (planned.movesCall && hasShadowStack()) planned.obstacle = "the process has a shadow stack";
    if (!planned.obstacle.empty()) warnUnrecorded(offer, planned.obstacle);
    if (!planned.obstacle.empty() || planned.patches.empty()) return PatchAnswer::Verdict::LeaveIt;

    std::ranges::copy(planned.area, answer_.area);
    for (size_t i = 0; i < planned.patches.size(); ++i) {
        const auto& [at, bytes] = planned.patches[i];
        answer_.patches[i] = {raw(at), static_cast<uint8_t>(bytes.size()), {}};
        std::ranges::copy(bytes, answer_.patches[i].bytes);
    }
    answer_.areaBytes = planned.area.size();
    answer_.patchCount = static_cast<uint32_t>(planned.patches.size());
    answer_.builtInSettings = raw(planned.builtInSettings);
    offer_ = std::move(offer);
    return PatchAnswer::Verdict::PatchIt;
}

void LinkedHeaps::settle(probe::HeapNumber number, uint64_t error, const std::string& builtInSettings) {
    if (!offer_) throw BrokenRing();
    const Offer offer = *std::exchange(offer_, std::nullopt);
    const PlannedAllocator& planned = offer.planned;
    if (error != 0) {
        return warnUnrecorded(offer, fmt::format("the process may not change its own code ({})",
                                                 std::strerror(static_cast<int>(error))));
    }
    Properties& process = streams_.heap().info().properties;
    HeapDescription heap{number, planned.allocator, {{property::kAllocatorPath, offer.path}}};
    const bool isJemalloc = planned.allocator == "jemalloc";
    const std::pair<const char*, std::string> facts[] = {
        {property::kMaps, "seen"},
        {property::kLinkedIn, planned.isLinkedIn ? "1" : ""},
        {property::kAllocatorVersion, planned.version},
        {property::kAllocatorPrefix, planned.prefix},
        {property::kArenas, planned.tellsArenas ? "inferred" : ""},
        {property::kAllocatorSettings,
         isJemalloc ? withBuiltIn(process, withPrefix(planned.prefix, "MALLOC_CONF"), builtInSettings) : ""},
    };
    for (const auto& [key, value] : facts) {
        if (!value.empty()) heap.properties[key] = value;
    }
    const bool isInProgram = property::text(process, property::kExecutable) == offer.path;
    heap.isMain = isInProgram && streams_.heap().nextEvent() == EventNumber{} &&
                  streams_.mainHeap() == probe::HeapNumber{};
    if (isInProgram && shared_.allocatorWasChosen) {
        property::addWarning(process, fmt::format("--allocator cannot replace the {} that is linked into {}; "
                                                  "`heapscape diff` tries other allocators on its trace.",
                                                  planned.allocator, fileNameOf(offer.path)));
    }
    adopt(heap);
}

void LinkedHeaps::warnUnrecorded(const Offer& offer, const std::string& obstacle) {
    StreamInfo& stream = streams_.heap().info();
    const std::string sentence = printable(fmt::format(
        "The {} that is linked into {} is not recorded, because {}. The trace has its mappings, but none of "
        "its "
        "blocks. {}",
        offer.planned.allocator, fileNameOf(offer.path), obstacle,
        findUnseenAllocator(offer.planned.allocator)->remedy == kRemedyByInspection
            ? fmt::format("To see those while it runs: heapscape inspect {} --every 10s", stream.pid)
            : std::string(kRemedyBySymbols)));
    withdrawBypassWarning(stream.properties, offer.path);
    property::addWarning(stream.properties, sentence);
    lineage_.revise(stream, streams_.descriptions());
    streams_.heap().flush();
    shared_.store.addNews(sentence);
}

bool LinkedHeaps::hasShadowStack() const {
    const std::string status =
        Descriptor::reading(fmt::format("/proc/{}/status", streams_.heap().info().pid)).contents();
    return status.find("x86_Thread_features:\tshstk") != std::string::npos;
}

}  // namespace heapscape::recorder
