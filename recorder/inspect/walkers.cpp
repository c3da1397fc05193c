#include "recorder/inspect/walkers.h"

#include <fmt/format.h>

#include <future>
#include <set>

#include "formats/allocators.h"
#include "formats/text.h"
#include "recorder/inspect/jemalloc_walker.h"
#include "recorder/inspect/mimalloc_walker.h"
#include "recorder/symbols/module_signs.h"

namespace heapscape::recorder {
namespace {

struct NamedWalker {
    const char* allocator;
    Walker walk;
};
constexpr NamedWalker kWalkers[] = {
    {"glibc", walkGlibc}, {"jemalloc", walkJemalloc}, {"mimalloc", walkMimalloc}};

struct AllocatorSign {
    std::string name;
    std::string path;
    bool isMalloc;
    bool isLinkedIn;  // or a runtime; not a library of its own
};

std::string_view fileOf(std::string_view path) {
    return path.substr(path.rfind('/') + 1);
}

// What the modules show of allocators other than glibc's, whether they can be walked or not.
std::vector<AllocatorSign> allocatorSignsIn(const ProcessImage& image) {
    std::vector<AllocatorSign> signs;
    std::set<std::string> seen;
    for (const ImageMapping& mapping : image.facts().mappings) {
        if (!mapping.executable || !mapping.hasFile || !seen.insert(mapping.name).second) continue;
        const size_t before = signs.size();
        if ((fileOf(mapping.name).starts_with("ld-musl") || mapping.name.ends_with("-musl/libc.so")))
            signs.push_back({"musl", mapping.name, true, false});
        for (const KnownAllocator& known : kAllocators) {
            const auto isIt = [&](std::string_view library) {
                return fileOf(mapping.name).starts_with(library.substr(0, library.find_first_of("._")));
            };
            if (known.kind != AllocatorKind::Glibc && std::ranges::any_of(known.libraries, isIt))
                signs.push_back({known.name, mapping.name, true, false});
        }
        if (signs.size() != before) continue;
        const UnseenAllocators found = allocatorsIn(image.openFile(mapping));
        for (const UnseenAllocator* it : found) {
            if (std::ranges::none_of(
                    found, [&](const UnseenAllocator* other) { return other->bundles == it->name; }))
                signs.push_back(
                    {std::string(it->name), mapping.name, it->kind == UnseenAllocator::Kind::Malloc, true});
        }
    }
    return signs;
}

Bytes writtenBytesIn(const ProcessImage& image, AddressRange range) {
    Bytes total;
    for (const AddressRange part : image.writtenIn(range)) total += part.size();
    return total;
}

Bytes residentSizeOf(const ProcessImage& image, const FoundHeap& heap) {
    Bytes total;
    for (const FoundRegion& region : heap.regions) total += writtenBytesIn(image, region.range);
    return total;
}

}  // namespace

HeapSurvey surveyHeaps(const ProcessImage& image) {
    std::future<std::vector<AllocatorSign>> signs =
        std::async(std::launch::async, allocatorSignsIn, std::cref(image));
    HeapSurvey survey;
    std::set<std::string> accountedFor;
    std::vector<std::string> failures;
    for (const NamedWalker& walker : kWalkers) {
        try {
            std::optional<FoundHeap> heap = walker.walk(image);
            if (!heap) continue;
            survey.heaps.push_back(std::move(*heap));
        } catch (const BrokenHeap& broken) {
            survey.isBroken = true;
            failures.push_back(
                fmt::format("Its {} heap failed a check: {}.", walker.allocator, broken.what()));
        }
        accountedFor.insert(walker.allocator);
    }
    for (const AllocatorSign& sign : signs.get()) {
        if (accountedFor.contains(sign.name)) continue;
        if (sign.isLinkedIn) survey.unseenAllocators += fmt::format("{} {}\n", sign.name, sign.path);
        if (!sign.isMalloc || !accountedFor.insert(sign.name).second) continue;
        const bool hasWalker = std::ranges::count(kWalkers, sign.name, &NamedWalker::allocator) != 0;
        failures.push_back(fmt::format(
            "It has {} (in {}), {}.", sign.name, printable(fileOf(sign.path)),
            hasWalker ? "whose heap was not found: it is unused, or of a version or build that is not known"
                      : "whose heap cannot be walked"));
    }

    std::ranges::stable_sort(survey.heaps, std::greater(),
                             [&](const FoundHeap& it) { return residentSizeOf(image, it); });
    Bytes walked;
    for (const FoundHeap& heap : survey.heaps) walked += residentSizeOf(image, heap);
    const Bytes all = writtenBytesIn(image, {Address{}, Address{UINT64_MAX}});
    if (survey.heaps.empty() || (!failures.empty() && walked + walked < all)) {
        survey.heaps.clear();
        survey.whyNone =
            failures.empty()
                ? "No allocator that heapscape knows is in use there: the program has its own, as Go "
                  "does, or has not called malloc."
                : joined(failures, " ");
    } else {
        for (const std::string& failure : failures)
            survey.warnings.push_back(failure + " Its memory counts as outside malloc.");
    }
    return survey;
}

}  // namespace heapscape::recorder
