#include "analysis/sites/arena_threads.h"

#include <set>

#include "analysis/base/wording.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

std::string namesOfThreads(const Heap& heap, const std::set<ThreadId>& threads) {
    constexpr size_t kMostNames = 8;
    std::map<std::string, size_t> uses;
    for (const ThreadId id : threads) {
        const auto thread = heap.threads().find(id);
        if (thread == heap.threads().end()) continue;
        ++uses[thread->second.name.empty() ? threadName(thread->second) : printable(thread->second.name)];
    }
    std::multimap<size_t, std::string, std::greater<>> commonest;
    for (const auto& [name, count] : uses) commonest.emplace(count, name);
    std::vector<std::string> names;
    for (const auto& [count, name] : commonest) {
        if (names.size() == kMostNames) return joined(names, ", ") + " and others";
        names.push_back(count == 1 ? name : name + " ×" + formatCount(count));
    }
    return joined(names, ", ");
}

}  // namespace

std::map<GroupId, std::string> threadsOfArenas(const Heap& heap, const Census& census) {
    if (heap.summary().grouping != Grouping::ByArena) return {};
    std::map<GroupId, std::set<ThreadId>> users;
    std::optional<std::pair<ArenaId, ThreadId>> last;
    for (const LiveBlock& block : census.blocks) {
        const std::pair use(block.arena, block.thread);
        if (std::exchange(last, use) != use)
            users[groupOf(Grouping::ByArena, block.arena, block.thread)].insert(block.thread);
    }
    std::set<GroupId> emptied;
    for (const GroupRow& group : census.groups) {
        if (group.id != GroupId::None && !users.contains(group.id)) emptied.insert(group.id);
    }
    if (!emptied.empty()) {
        heap.visitNotes(census.at, [&](const Note& note) {
            const GroupId group = groupOf(Grouping::ByArena, note.arena, note.thread);
            if (note.kind == NoteKind::Map && emptied.contains(group)) users[group].insert(note.thread);
            return true;
        });
    }
    std::map<GroupId, std::string> names;
    for (const auto& [group, threads] : users) names[group] = namesOfThreads(heap, threads);
    return names;
}

}  // namespace heapscape::analysis
