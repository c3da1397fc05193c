// A chunk is an aligned span that one arena cuts into runs of pages:
//
//     | class of each page | Chunk | run number of each page | Run, Run, ... | the runs' pages ... |
//
// There is room for a Run per page, so cutting never fails. Only the records in use are touched, and a
// slab is at least 8 KiB, which keeps the metadata under 2%. Blocks themselves carry no header.
//
// The runs tile the chunk. A slab's number is entered for all its pages, any other run's for its first
// and last; other entries are stale. Everything here is under the page heap's lock, except a slab's
// links and free blocks, which are under its bin's.
#pragma once

#include "allocator/common/spans.h"

namespace heapscape::allocator {

// A bit for each block of a slab follows it, enough for a page of the smallest.
struct Run {
    static size_t maxBlocks() { return geometry.pageSize() / 8; }
    static size_t recordBytes() { return sizeof(Run) + maxBlocks() / 8; }

    // Clean and dirty runs are both free: a clean one has no resident page.
    enum class State : uint8_t { Unused, Clean, Dirty, Purging, Slab, Large };

    char* start;
    uint16_t pages;
    uint16_t number;  // of this record
    uint16_t freeBlocks;
    State state;
    Run* child;
    Run* next;
    Run* previous;

    uint64_t* freeBits() { return reinterpret_cast<uint64_t*>(this + 1); }
    const uint64_t* freeBits() const { return reinterpret_cast<const uint64_t*>(this + 1); }
    size_t bytes() const { return size_t{pages} << geometry.pageShift; }
    char* end() const { return start + bytes(); }
    bool isFree() const { return state == State::Clean || state == State::Dirty; }
};

class Chunk {
public:
    static Chunk& of(const void* address) {
        return *reinterpret_cast<Chunk*>(spanStart(address) + geometry.pagesPerSpan());
    }
    static size_t headerPages() {
        return roundUp(headerBytes(geometry.pagesPerSpan()), geometry.pageSize()) >> geometry.pageShift;
    }
    static size_t usablePages() { return geometry.pagesPerSpan() - headerPages(); }

    Run& runAt(const void* address) { return *runNumbered(runOfPage()[pageInSpan(address)]); }
    Run* before(const Run& run) { return run.start == firstPage() ? nullptr : &runAt(run.start - 1); }
    Run* after(const Run& run) { return pageInSpan(run.end()) == 0 ? nullptr : &runAt(run.end()); }
    char* firstPage() { return spanStart(this) + (headerPages() << geometry.pageShift); }
    size_t touchedBytes() const { return roundUp(headerBytes(recordsTouched_), geometry.pageSize()); }

    Run& makeRun(char* start, size_t pages, Run::State state) {
        Run* run = spareRecords_;
        if (run != nullptr) {
            spareRecords_ = run->next;
        } else {
            run = runNumbered(recordsTouched_);
            run->number = static_cast<uint16_t>(recordsTouched_++);
        }
        run->state = state;
        place(*run, start, pages);
        return *run;
    }

    void dropRun(Run& run) {
        run.state = Run::State::Unused;
        run.next = spareRecords_;
        spareRecords_ = &run;
    }

    void place(Run& run, char* start, size_t pages) {
        run.start = start;
        run.pages = static_cast<uint16_t>(pages);
        runOfPage()[pageInSpan(start)] = runOfPage()[pageInSpan(start) + pages - 1] = run.number;
    }

    void setClass(const Run& run, SizeClass sizeClass) {
        const size_t first = pageInSpan(run.start);
        const size_t end = first + run.pages;
        const uint16_t number = run.number;
        SizeClass* classes = pageClasses(this);
        for (size_t page = first; page < end; ++page) {
            classes[page] = sizeClass;
            runOfPage()[page] = number;
        }
    }

    Arena* arena;
    Chunk* next;  // of the arena's chunks
    Chunk* previous;

private:
    static size_t headerBytes(size_t records) {
        return geometry.pagesPerSpan() * (sizeof(SizeClass) + sizeof(uint16_t)) + sizeof(Chunk) +
               records * Run::recordBytes();
    }
    uint16_t* runOfPage() { return reinterpret_cast<uint16_t*>(this + 1); }
    Run* runNumbered(size_t number) {
        char* first = reinterpret_cast<char*>(runOfPage() + geometry.pagesPerSpan());
        return reinterpret_cast<Run*>(first + number * Run::recordBytes());
    }

    Run* spareRecords_;
    size_t recordsTouched_;
};

}  // namespace heapscape::allocator
