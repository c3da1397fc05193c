#include "recorder/collector/arena_notes.h"

namespace heapscape::recorder {
namespace {

// One call makes a handful.
constexpr size_t kMaxWaiting = 64;

}  // namespace

void ArenaNotes::add(Waiting& waiting, probe::HeapNumber heap, Note note, uint64_t stamp) {
    if (!streams_.infersArenas(heap)) return streams_.addNote(heap, std::move(note), stamp);
    const bool isAboutPages = note.kind <= NoteKind::Purge;
    if (!isAboutPages || waiting.size() == kMaxWaiting) settle(waiting, ArenaId::None, stamp);
    if (waiting.empty() && note.kind != NoteKind::Map)
        return write(heap, std::move(note), ArenaId::None, stamp);
    waiting.emplace_back(heap, std::move(note));
}

void ArenaNotes::settle(Waiting& waiting, ArenaId arena, uint64_t stamp) {
    for (auto& [heap, note] : waiting) write(heap, std::move(note), arena, stamp);
    waiting.clear();
}

void ArenaNotes::write(probe::HeapNumber heap, Note note, ArenaId arena, uint64_t stamp) {
    const AddressRange range{note.address, note.address + note.size};
    if (note.kind == NoteKind::Map) {
        owners_.assign(range, note.arena = arena);
    } else if (note.kind == NoteKind::Unmap || note.kind == NoteKind::Purge) {
        if (const auto* owner = owners_.find(note.address)) note.arena = owner->value;
        if (note.kind == NoteKind::Unmap) owners_.erase(range);
    }
    streams_.addNote(heap, std::move(note), stamp);
}

}  // namespace heapscape::recorder
