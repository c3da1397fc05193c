#include <fmt/format.h>

#include "analysis/base/wording.h"
#include "analysis/explain/tree.h"
#include "analysis/heap/open.h"
#include "analysis/heap/process_heaps.h"
#include "analysis/sites/site_names.h"
#include "formats/properties.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

constexpr size_t kLeastProcessRows = 8;
constexpr size_t kLongestTitle = 44;

using Group = std::vector<const TreeProcess*>;

std::vector<std::string> wordsOf(const TreeProcess& process) {
    std::vector<std::string> words = split(process.title, ' ');
    if (!words.empty()) words[0].erase(0, words[0].rfind('/') + 1);
    return words;
}

// Like workers' titles differ in a number, or after the first few words, where they say what they are doing.
std::string kindOf(const TreeProcess& process) {
    constexpr size_t kTellingWords = 3;
    std::vector<std::string> words = wordsOf(process);
    words.resize(std::min(words.size(), kTellingWords));
    std::string kind = joined(words, " ");
    std::erase_if(kind, [](char letter) { return letter >= '0' && letter <= '9'; });
    return kind;
}

// The words that all have in common.
std::string titleOf(const Group& group) {
    std::vector<std::string> words = wordsOf(*group.front());
    bool differ = false;
    for (const TreeProcess* process : group) {
        const std::vector<std::string> own = wordsOf(*process);
        differ = differ || own != words;
        words.erase(std::ranges::mismatch(words, own).in1, words.end());
    }
    if (words.empty()) words.push_back(kindOf(*group.front()));
    return printable(joined(words, " ") + (differ ? " …" : ""), kLongestTitle);
}

// Those that did not run at the peak may not have run together either, so their sizes are not added.
template <typename Size>
std::optional<Bytes> sizeOf(const Group& group, Size size) {
    std::optional<Bytes> all;
    for (const TreeProcess* process : group) {
        if (const std::optional<Bytes> own = std::invoke(size, *process))
            all = process->countsAtPeak ? all.value_or(Bytes{}) + *own : std::max(all, own);
    }
    return all;
}

std::vector<Group> groupsOf(const Tree& tree) {
    using Key = std::tuple<std::optional<int64_t>, std::string, bool, bool, std::optional<VerdictKind>>;
    std::map<Key, Group> alike;
    for (const TreeProcess& process : tree.processes) {
        alike[{process.parent, kindOf(process), process.countsAtPeak, process.judged.has_value(),
               process.verdict()}]
            .push_back(&process);
    }
    std::multimap<std::pair<std::optional<Bytes>, std::optional<Bytes>>, Group, std::greater<>> bySize;
    for (auto& [key, group] : alike) {
        std::ranges::stable_sort(group, std::greater(), &TreeProcess::resident);
        bySize.emplace(std::pair(sizeOf(group, &TreeProcess::proportional), group.front()->resident), group);
    }
    std::vector<Group> groups;
    for (auto& entry : bySize) groups.push_back(std::move(entry.second));
    return groups;
}

// A column for each stretch of time, as high as the total got in it.
std::string sketchOf(const std::vector<TreeSizes::Total>& totals, Nanoseconds from, Bytes top) {
    constexpr uint64_t kColumns = 48;
    constexpr std::array kBars = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    const uint64_t stride = raw(totals.back().time - from) / kColumns + 1;
    std::string sketch;
    Bytes level;
    auto next = totals.begin();
    for (uint64_t column = 0; column < kColumns; ++column) {
        std::optional<Bytes> highest;
        for (; next != totals.end() && raw(next->time - from) / stride <= column; ++next)
            highest = std::max(highest.value_or(Bytes{}), level = next->bytes);
        sketch += kBars.at(
            std::min(raw(highest.value_or(level)) / (raw(top) / kBars.size() + 1), kBars.size() - 1));
    }
    return sketch;
}

void printTotal(TextPage& page, const Tree& tree) {
    const std::string count = counted(tree.processes.size(), "process", "processes");
    const std::string limit = tree.limit ? formatBytes(*tree.limit) : "";
    if (!tree.peak) {
        page.print("Service: {}, whose total the trace does not tell{}\n", count,
                   tree.limit ? "; their control group's limit is " + limit : "");
        return;
    }
    if (tree.totals.size() == 1) {
        page.print("Service: {}, together {}{}\n", count, formatBytes(tree.peak->bytes),
                   tree.limit ? fmt::format(", which is {} of the control group's limit",
                                            percent(tree.peak->bytes, *tree.limit))
                              : "");
        return;
    }
    page.print("Service: {}, together {} at the peak ({}) and {} {}\n", count, formatBytes(tree.peak->bytes),
               formatDuration(tree.peak->time), formatBytes(tree.totals.back().bytes),
               tree.reader->isBeingWritten() ? "now" : "at the end");
    // What has left a rolling window must not look like no memory.
    const bool hasMoved =
        std::ranges::count(tree.reader->streams(), Beginning::Baseline, &StreamInfo::beginning) != 0;
    const Nanoseconds from = hasMoved ? tree.totals.front().time : Nanoseconds{};
    page.print("  {} {} {}\n", hasMoved ? formatDuration(from) : "0 s",
               sketchOf(tree.totals, from, tree.peak->bytes), formatDuration(tree.totals.back().time));
    if (tree.limit)
        page.print("  The peak is {} of the control group's limit, {}.\n",
                   percent(tree.peak->bytes, *tree.limit), limit);
}

TextRow rowOf(const Tree& tree, const Group& group, bool withCopies) {
    const TreeProcess& first = *group.front();
    const auto cell = [](std::optional<Bytes> size) { return size ? formatBytes(*size) : "-"; };
    const auto part = [&](Bytes InheritedPages::*member) {
        return cell(sizeOf(group, [&](const TreeProcess& process) {
            return process.inherited ? std::optional((*process.inherited).*member) : std::nullopt;
        }));
    };
    const std::optional<VerdictKind> verdict = first.verdict();
    TextRow row = {
        cell(sizeOf(group, &TreeProcess::proportional)) + (tree.peak && !first.countsAtPeak ? "*" : ""),
        cell(sizeOf(group, &TreeProcess::resident))};
    if (withCopies) row.insert(row.end(), {part(&InheritedPages::shared), part(&InheritedPages::copied)});
    row.insert(row.end(), {std::to_string(first.pid), first.parent ? std::to_string(*first.parent) : "-",
                           std::string(verdict ? nameOf(*verdict) : "-"),
                           (group.size() > 1 ? formatCount(group.size()) + " × " : "") + titleOf(group)});
    return row;
}

void printTable(TextPage& page, const Tree& tree, size_t top) {
    const std::vector<Group> groups = groupsOf(tree);
    const std::span<const Group> shown =
        std::span(groups).first(std::min(groups.size(), std::max(top, kLeastProcessRows)));
    const bool withCopies =
        std::ranges::any_of(shown, [](const Group& group) { return group[0]->inherited.has_value(); });
    std::vector<TextRow> rows = {{"share", "resident", "pid", "parent", "verdict", "process"}};
    if (withCopies) rows[0].insert(rows[0].begin() + 2, {"inherited", "copied"});
    for (const Group& group : shown) rows.push_back(rowOf(tree, group, withCopies));
    page.print("\n").columns(withCopies ? "rrrrrrll" : "rrrrll", rows);
    if (shown.size() < groups.size())
        page.print("  and {} more; --top shows them\n", groups.size() - shown.size());

    std::string key =
        tree.peak
            ? "Shares are as of the peak, and add up to it: a page that n processes map counts 1/n in each."
            : "Resident sizes are the largest of each row, and count the pages that they share.";
    if (withCopies) key += " Inherited pages are still shared with the parent; copied ones were written to.";
    if (tree.peak && std::ranges::any_of(shown, [](const Group& group) { return !group[0]->countsAtPeak; }))
        key += " * was not measured at the peak, and has the largest size of any one in the row.";
    const auto judged =
        std::ranges::count_if(tree.processes, [](auto& process) { return process.judged.has_value(); });
    if (judged != 0 && judged < std::ssize(tree.processes))
        key += fmt::format(" The largest {} were judged; --top raises that.", judged);
    page.paragraph(key);
}

const Finding* firstFindingOf(const TreeProcess& process) {
    return process.judged && !process.judged->sites.empty() ? &process.judged->verdict.findings.front()
                                                            : nullptr;
}

void printFindingsElsewhere(TextPage& page, const Tree& tree) {
    const TreeProcess* shown = nullptr;
    const TreeProcess* worst = nullptr;
    for (const TreeProcess& process : tree.processes) {
        const Finding* finding = firstFindingOf(process);
        if (finding == nullptr) continue;
        if (process.image->id == tree.shown) shown = &process;
        if (worst == nullptr || finding->bytes > firstFindingOf(*worst)->bytes) worst = &process;
    }
    if (worst == nullptr) return;
    const Finding& finding = *firstFindingOf(*worst);
    const std::optional<SourceLine>& site = worst->judged->sites.front();
    Group alike;
    Bytes together;
    for (const TreeProcess& process : tree.processes) {
        const Finding* own = firstFindingOf(process);
        if (own == nullptr || own->cause != finding.cause || process.judged->sites.front() != site) continue;
        alike.push_back(&process);
        // What workers still share with their parent is not theirs to add.
        together +=
            process.inherited && !own->growing ? excess(own->bytes, process.inherited->shared) : own->bytes;
    }
    // That cause is the family's already, and is not to be added up.
    if (finding.cause == Cause::CopiedAfterFork) together = finding.bytes;
    together = std::max(together, finding.bytes);
    const bool isShown = std::ranges::count(alike, shown) != 0;
    if (isShown && together == firstFindingOf(*shown)->bytes) return;
    std::string text = fmt::format("The largest finding is {}{}: {} in pid {} ({})", nameOf(finding.cause),
                                   site ? " at " + describeLine(*site) : "",
                                   withMargin(finding.bytes, finding.margin), worst->pid, titleOf({worst}));
    if (together != finding.bytes)
        text += fmt::format(", and {} in the {} processes that have it", formatBytes(together), alike.size());
    text += isShown ? "."
                    : fmt::format(". It is worse than any of the process below; `--pid {}` explains it.",
                                  worst->pid);
    page.print("\n").paragraph(text);
}

}  // namespace

void printTree(TextPage& page, const Tree& tree, size_t top) {
    if (tree.processes.size() < 2) return;
    printTotal(page, tree);
    printTable(page, tree, top);
    printFindingsElsewhere(page, tree);
    page.print("\nThe rest is about {}; --pid chooses another.\n\n",
               describeStream(*tree.reader, tree.shown));
}

void printOtherHeaps(TextPage& page, const Tree& tree, size_t top) {
    const StreamInfo& shown = tree.reader->stream(tree.shown);
    std::vector<const StreamInfo*> others;
    for (const TreeProcess& process : tree.processes) {
        const bool isShown = std::ranges::count(process.heaps, tree.shown, &StreamInfo::id) != 0;
        for (const StreamInfo* stream : process.heaps) {
            // The table of heaps has those of the process that is shown, and --pool finds the others'.
            if (isFurtherHeap(*stream) || (isFurtherHeap(shown) && stream->id == shown.parent)) continue;
            if (stream->id != tree.shown && (isShown || !stream->pool.empty())) others.push_back(stream);
        }
    }
    if (others.empty()) return;
    std::ranges::stable_sort(others, std::greater(), &StreamInfo::allocations);
    const size_t listed = std::min(others.size(), std::max(top, kLeastProcessRows));
    std::vector<TextRow> rows;
    for (const StreamInfo* stream : std::span(others).first(listed))
        rows.push_back({describeStream(*tree.reader, stream->id),
                        property::isInspection(*stream) ? "" : counted(stream->allocations, "allocation")});
    page.print("\nAlso in this trace (choose with --pid, --image and --pool)\n").columns("lr", rows);
    if (listed < others.size()) page.print("  and {} more; --top shows them\n", others.size() - listed);
}

}  // namespace heapscape::analysis
