#include "allocator/arena/page_heap.h"

#include "allocator/common/arenas.h"
#include "allocator/common/clock.h"

namespace heapscape::allocator {
namespace {

using State = Run::State;

// Dirty bytes that are never worth a system call.
constexpr size_t kDirtyFloor = kMiB;
constexpr size_t kAbandonedDirtyFloor = 128 * kKiB;
constexpr size_t kHeadroomPercent = 25;

// Shortens a run to its first pages, and gives the rest as a new run.
Run& splitOff(Run& run, size_t keptPages, State restState) {
    Chunk& chunk = Chunk::of(&run);
    const size_t rest = run.pages - keptPages;
    chunk.place(run, run.start, keptPages);
    return chunk.makeRun(run.end(), rest, restState);
}

}  // namespace

PageHeap::PageHeap(Arena& arena, char* zeroedStorage)
    : arena_(arena),
      dirty_(zeroedStorage),
      clean_(zeroedStorage + FreeRuns::storageBytes()),
      policy_({options.purgeRatio, options.purgeDelayMs, kHeadroomPercent}) {}

PageHeap::Taken PageHeap::take(size_t pages, size_t alignment, SizeClass sizeClass) {
    alignment = larger(alignment, geometry.pageSize());
    mutex_.lock();
    Run* run = takeFreeRun(pages + (alignment >> geometry.pageShift) - 1);
    if (run == nullptr) {
        mutex_.unlock();
        char* start = mapPages(arena_, geometry.spanSize());
        if (start == nullptr) return {};
        setSpan(start, {Span::Kind::Divided, arena_.index, geometry.spanSize()});
        mutex_.lock();
        run = &adoptChunk(start);
    }
    const bool wasClean = run->state == State::Clean;
    cut(*run, pages, alignment);
    run->state = sizeClass == SizeClass::None ? State::Large : State::Slab;
    activePages_ += pages;
    if (sizeClass == SizeClass::None) {
        largePages_ += pages;
    } else {
        Chunk::of(run).setClass(*run, sizeClass);
    }
    if (wasClean) policy_.tookCleanPages(pages, nowMs());
    const size_t unwanted = excess();
    mutex_.unlock();
    purge(unwanted);
    return {run, wasClean};
}

void PageHeap::give(Run& run) {
    mutex_.lock();
    activePages_ -= run.pages;
    if (run.state == State::Large) {
        largePages_ -= run.pages;
    } else {
        Chunk::of(&run).setClass(run, SizeClass::None);
    }
    run.state = State::Dirty;
    dirty_.insert(merge(run));
    const size_t unwanted = excess();
    mutex_.unlock();
    purge(unwanted);
}

bool PageHeap::resize(Run& large, size_t pages) {
    mutex_.lock();
    if (pages > large.pages) {
        const bool grown = grow(large, pages);
        mutex_.unlock();
        return grown;
    }
    Run& tail = splitOff(large, pages, State::Large);
    mutex_.unlock();
    give(tail);
    return true;
}

Run* PageHeap::takeFreeRun(size_t pages) {
    Run* run = dirty_.bestFit(pages);
    if (run == nullptr) run = clean_.bestFit(pages);
    if (run != nullptr) setOf(*run).remove(*run);
    return run;
}

Run& PageHeap::adoptChunk(char* start) {
    Chunk& chunk = Chunk::of(start);
    chunk.arena = &arena_;
    chunk.next = chunks_;
    if (chunks_ != nullptr) chunks_->previous = &chunk;
    chunks_ = &chunk;
    return chunk.makeRun(chunk.firstPage(), Chunk::usablePages(), State::Clean);
}

void PageHeap::unlink(Chunk& chunk) {
    (chunk.previous != nullptr ? chunk.previous->next : chunks_) = chunk.next;
    if (chunk.next != nullptr) chunk.next->previous = chunk.previous;
}

// Reduces a free run, which is in no set, to its first aligned pages.
void PageHeap::cut(Run& run, size_t pages, size_t alignment) {
    Chunk& chunk = Chunk::of(&run);
    if (const size_t lead = roundUp(addressOf(run.start), alignment) - addressOf(run.start)) {
        char* start = run.start;
        const size_t leadPages = lead >> geometry.pageShift;
        chunk.place(run, start + lead, run.pages - leadPages);
        setOf(run).insert(chunk.makeRun(start, leadPages, run.state));
    }
    if (run.pages > pages) setOf(run).insert(splitOff(run, pages, run.state));
}

// Joins a free run, which is in no set, with its neighbours in the same state.
Run& PageHeap::merge(Run& run) {
    Chunk& chunk = Chunk::of(&run);
    Run* const neighbours[] = {chunk.before(run), chunk.after(run)};
    for (Run* neighbour : neighbours) {
        if (neighbour == nullptr || neighbour->state != run.state) continue;
        setOf(run).remove(*neighbour);
        chunk.place(run, neighbour->start < run.start ? neighbour->start : run.start,
                    run.pages + neighbour->pages);
        chunk.dropRun(*neighbour);
    }
    return run;
}

bool PageHeap::grow(Run& large, size_t pages) {
    Chunk& chunk = Chunk::of(&large);
    size_t reach = large.pages;
    for (Run* next = chunk.after(large); reach < pages; next = chunk.after(*next)) {
        if (next == nullptr || !next->isFree()) return false;
        reach += next->pages;
    }
    while (large.pages < pages) {
        Run& next = *chunk.after(large);
        setOf(next).remove(next);
        cut(next, smaller(next.pages, pages - large.pages), geometry.pageSize());
        if (next.state == State::Clean) policy_.tookCleanPages(next.pages, nowMs());
        activePages_ += next.pages;
        largePages_ += next.pages;
        chunk.place(large, large.start, large.pages + next.pages);
        chunk.dropRun(next);
    }
    return true;
}

size_t PageHeap::excess() {
    const size_t floor = arena_.isAbandoned() ? kAbandonedDirtyFloor : kDirtyFloor;
    return policy_.excess({activePages_, dirty_.pages(), floor >> geometry.pageShift}, nowMs());
}

void PageHeap::purgeExcess() {
    mutex_.lock();
    const size_t unwanted = excess();
    mutex_.unlock();
    purge(unwanted);
}

void PageHeap::purgeAll() {
    mutex_.lock();
    const size_t unwanted = dirty_.pages();
    mutex_.unlock();
    purge(unwanted);
    const Locked locked(mutex_);
    policy_.forget();
}

void PageHeap::purge(size_t pages) {
    while (pages > 0) {
        Run* run = beginPurge(pages);
        if (run == nullptr) return;
        pages -= run->pages;
        const bool succeeded =
            run->pages == Chunk::usablePages() || purgePages(arena_, run->start, run->bytes());
        endPurge(*run, succeeded);
        if (!succeeded) return;
    }
}

// The longest run frees the most for one system call, and best fit would use it last.
Run* PageHeap::beginPurge(size_t pages) {
    const Locked locked(mutex_);
    Run* run = dirty_.longest();
    if (run == nullptr) return nullptr;
    dirty_.remove(*run);
    if (run->pages <= pages) {
        run->state = State::Purging;
        return run;
    }
    Run& tail = splitOff(*run, run->pages - pages, State::Purging);
    dirty_.insert(*run);
    return &tail;
}

void PageHeap::endPurge(Run& run, bool succeeded) {
    {
        const Locked locked(mutex_);
        if (succeeded) {
            policy_.purged(run.pages, nowMs());
        } else {
            policy_.failedToPurge(dirty_.pages() + run.pages);
        }
        run.state = succeeded ? State::Clean : State::Dirty;
        if (merge(run).pages < Chunk::usablePages() || !succeeded) return setOf(run).insert(run);
        unlink(Chunk::of(&run));
    }
    releaseSpan(arena_, spanStart(&run), geometry.spanSize());
}

void PageHeap::addUsage(ArenaUsage& usage) {
    const Locked locked(mutex_);
    usage.activeBytes += activePages_ << geometry.pageShift;
    usage.largeBytes += largePages_ << geometry.pageShift;
    usage.dirtyBytes += dirty_.pages() << geometry.pageShift;
    usage.lockWaits += mutex_.waits();
    for (const Chunk* chunk = chunks_; chunk != nullptr; chunk = chunk->next)
        usage.metadataBytes += chunk->touchedBytes();
}

void PageHeap::verify() {
    const Locked locked(mutex_);
    size_t pagesIn[static_cast<size_t>(State::Large) + 1] = {};
    const auto pages = [&pagesIn](State state) -> size_t& { return pagesIn[static_cast<size_t>(state)]; };
    for (Chunk* chunk = chunks_; chunk != nullptr; chunk = chunk->next) {
        HS_VERIFY(chunk->arena == &arena_ && spanAt(addressOf(chunk)).arena == arena_.index);
        char* expected = chunk->firstPage();
        for (Run* run = &chunk->runAt(expected); run != nullptr; run = chunk->after(*run)) {
            HS_VERIFY(run->start == expected && run->pages > 0 && run->state != State::Unused);
            HS_VERIFY(&chunk->runAt(run->end() - 1) == run);
            HS_VERIFY(!run->isFree() || chunk->before(*run) == nullptr ||
                      chunk->before(*run)->state != run->state);
            for (char* page = run->start; page < run->end(); page += geometry.pageSize()) {
                HS_VERIFY((classOfBlock(page) != SizeClass::None) == (run->state == State::Slab));
            }
            pages(run->state) += run->pages;
            expected = run->end();
        }
    }
    HS_VERIFY(pages(State::Large) == largePages_ && pages(State::Slab) + largePages_ == activePages_);
    HS_VERIFY(pages(State::Dirty) == dirty_.pages() && pages(State::Clean) == clean_.pages());
    dirty_.forEach(
        [&pages](const Run& run) { pages(State::Dirty) -= run.state == State::Dirty ? run.pages : 0; });
    clean_.forEach(
        [&pages](const Run& run) { pages(State::Clean) -= run.state == State::Clean ? run.pages : 0; });
    HS_VERIFY(pages(State::Dirty) == 0 && pages(State::Clean) == 0);
}

}  // namespace heapscape::allocator
