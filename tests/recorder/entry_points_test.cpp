// Each function that an allocator exports is recorded, or is left out here for a reason. A new release that
// brings another way to make or end a block therefore fails a test, and does not silently lose events.

#include <fmt/format.h>
#include <fnmatch.h>
#include <gmock/gmock.h>

#include <set>

#include "formats/properties.h"
#include "formats/text.h"
#include "recorder/launch/allocator_choice.h"
#include "recorder/shim/allocator_version.h"
#include "tests/recorder/recorded.h"

namespace heapscape::testing {
namespace {

struct LeftOut {
    const char* reason;
    const char* patterns;
};

constexpr LeftOut kLeftOut[] = {
    {"a heap or pool that the program manages itself can end without a call for each block",
     "mi_heap_* mi_theap_* mi_subproc_* mi_thread_heap_release _ZN3rml*pool_*"},
    {"only tbb's proxy calls it, inside a call that is recorded", "__TBB_malloc_safer_*"},
    {"it always fails on Linux", "mi_wdupenv_s"},
    {"it asks about a block or a size",
     "*malloc_usable_size *malloc_size *good_size mi_usable_size mi_allocated_size mi_thread_id_of *nallocx "
     "sallocx scalable_msize mi_check_owned "
     "mi_is_* mi_*_visit_blocks mi_any_heap_contains mi_unsafe_heap_page_is_under_utilized"},
    {"it gives statistics or a profile, or tells which allocator this is",
     "*mallinfo *mallinfo2 *malloc_stats malloc_stats_print malloc_info mi_stats_* mi_thread_stats_* "
     "mi_process_info* mi_debug_show_arenas mi_arenas_print mi_options_print* mi_version tc_version "
     "__TBB_malloc_proxy mi_*profile*"},
    {"it tunes or purges, and makes no block",
     "mallctl* mi_option_* mi_collect mi_arenas_purge tc_mallopt tc_*_new_mode MallocExtension_* "
     "scalable_allocation_*"},
    {"it gives the allocator memory, or asks about that", "mi_arena_* mi_manage_* mi_reserve_*"},
    {"it sets a hook", "mi_register_* MallocHook_*"},
    {"it starts or ends a thread or the library",
     "mi_thread_init mi_thread_done mi_thread_set_in_threadpool mi_process_init mi_process_done _init _fini "
     "MallocInitializeITT"},
    {"tcmalloc exports its insides and its C++ classes, which reach blocks only through the functions above",
     "_Z[NLZ]* _Z[0-9]* _ZSt* _ZT* RunningOnValgrind TCMallocGetenvSafe"},
};

bool matches(const char* patterns, const std::string& name) {
    return std::ranges::any_of(split(patterns, ' '), [&](const std::string& pattern) {
        return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
    });
}

// Without those that are kept only for old programs, which have a single @.
std::set<std::string> exportedFunctions(const std::string& library) {
    std::set<std::string> names;
    for (const std::string& line : split(run({"nm", "-D", "--defined-only", "-P", library}).out, '\n')) {
        const Words fields = split(line, ' ');
        if (!contains("TWi", fields.at(1)) || (contains(line, "@") && !contains(line, "@@"))) continue;
        names.insert(fields[0].substr(0, fields[0].find('@')));
    }
    return names;
}

Words unaccountedFor(const std::set<std::string>& exported, std::set<std::string> recorded) {
    recorded.merge(exportedFunctions(buildPath("lib/heapscape/libheapscape-shim.so")));
    Words names;
    for (const std::string& name : exported) {
        const auto leaves = [&](const LeftOut& left) { return matches(left.patterns, name); };
        if (!recorded.contains(name) && std::ranges::none_of(kLeftOut, leaves)) names.push_back(name);
    }
    return names;
}

// For each pair of fences in native_names, what lies between them in the form in which that prints it.
Words fencedCalls(const LoadedStream& heap) {
    constexpr Bytes kNativeFence{7001};
    Words calls;
    bool isInside = false;
    for (size_t i = 0; i < heap.events.size(); ++i) {
        const Event& event = heap.events[i];
        if (event.size == kNativeFence) {
            isInside = !isInside;
            if (isInside) calls.emplace_back();
            ++i;
        } else if (isInside) {
            calls.back() +=
                fmt::format(" {} {} {} {}", raw(event.released), raw(event.size),
                            event.alignmentLog2 == 0 ? 0 : 1 << event.alignmentLog2, raw(event.returned));
        }
    }
    return calls;
}

using EntryPoints = Recorded;
HEAPSCAPE_ON(EntryPoints, "jemalloc", "tcmalloc", "mimalloc", "tbb", "conda_jemalloc", "conda_tcmalloc",
             "conda_mimalloc");

TEST_P(EntryPoints, AreRecordedOnceOrKnowinglyLeft) {
    const std::filesystem::path library = recorder::AllocatorChoice::parse(allocator()).library;
    std::set<std::string> exported = exportedFunctions(library);
    ASSERT_TRUE(exported.contains("malloc"));
    if (allocator() == "tbb") exported.merge(exportedFunctions(library.parent_path() / "libtbbmalloc.so.2"));

    const Words calls =
        fencedCalls(record(Words{program("native_names")} + Words(exported.begin(), exported.end())).first());
    ASSERT_EQ(outcome.status, 0) << outcome.out << outcome.err;
    const Words expected = split(outcome.out, '\n');
    ASSERT_EQ(calls.size(), expected.size());
    std::set<std::string> called;
    for (size_t i = 0; i < calls.size(); ++i) {
        const std::string name = split(expected[i], ' ').at(0);
        EXPECT_EQ(name + calls[i], expected[i]);
        called.insert(name);
    }
    EXPECT_THAT(unaccountedFor(exported, called), ::testing::IsEmpty());
}

TEST(GlibcEntryPoints, AreWrappedOrKnowinglyLeft) {
    // Not __libc_malloc and its kin: a program's own malloc is built on those, and `record` warns of that.
    constexpr const char* kOfMalloc =
        "malloc* calloc* realloc* valloc pvalloc aligned_* memalign posix_memalign free free_* cfree";
    std::set<std::string> exported = exportedFunctions(recorder::AllocatorChoice::parse("glibc").library);
    std::erase_if(exported, [&](const std::string& name) { return !matches(kOfMalloc, name); });
    ASSERT_TRUE(exported.contains("malloc"));
    EXPECT_THAT(unaccountedFor(exported, {}), ::testing::IsEmpty());
}

using NativeNew = Recorded;
HEAPSCAPE_ON(NativeNew, "tcmalloc", "conda_tcmalloc");

TEST_P(NativeNew, ThrowsAndLeavesTheProgramsLaterCallsItsOwn) {
    const LoadedStream& heap = recordUnchanged({program("native_throws")}).first();
    EXPECT_EQ(outcome.out, "caught\n");
    EXPECT_EQ(heap.released(5003), 1);
    EXPECT_EQ(std::ranges::count(heap.notesOf(NoteKind::OwnMap), Bytes{37 * 4096}, &Note::size), 1);
}

HEAPSCAPE_ON_BOTH(Strdup);

TEST_P(Strdup, OfTheCLibraryStaysRightBelowItsCaller) {
    const LoadedTrace& trace = recordUnchanged({program("copies_strings")});
    for (const uint64_t size : {5003, 4001}) {
        EXPECT_EQ(trace.first().released(size), 1);
        EXPECT_THAT(trace.functionsOf(trace.first().made(size).at(0)),
                    ::testing::MatchesRegex("[^;]*dup;main;.*"));
    }
}

using BorrowedStrdup = Recorded;
HEAPSCAPE_ON(BorrowedStrdup, "glibc");

TEST_P(BorrowedStrdup, IsRecordedOnce) {
    const LoadedTrace& trace =
        record({program("copies_strings")}, {"--allocator", program("libreentrant.so")});
    EXPECT_EQ(trace.made(5003), 1);
}

// With "glibc" there is no --allocator, so the program keeps its mimalloc.
using LinkedWithMimalloc = Recorded;
HEAPSCAPE_ON(LinkedWithMimalloc, "glibc", "hsmalloc", "jemalloc", "tcmalloc", "tbb");

TEST_P(LinkedWithMimalloc, CopiesStringsIntoTheHeapThatFreesThem) {
    if (condaAllocators().empty()) GTEST_SKIP() << whyNoCondaAllocators();
    // The program was linked with Debian's, which is too old to have a strdup.
    std::filesystem::create_symlink(condaAllocator("mimalloc"), scratch / "libmimalloc.so.2");
    const LoadedTrace& trace = record({program("copies_strings_on_mimalloc")}, {"--stacks", "all"},
                                      {.environment = {"LD_LIBRARY_PATH=" + scratch.path().string()}});
    ASSERT_EQ(outcome.status, 0) << outcome.out << outcome.err;
    EXPECT_EQ(trace.first().info.allocator, GetParam() == "glibc" ? "mimalloc" : GetParam());
    // Beside another malloc, mimalloc's own calls are a heap of their own. hsmalloc has no shim to patch
    // them.
    const bool isUnrecorded = GetParam() == "hsmalloc";
    EXPECT_EQ(contains(outcome.err, "mi_malloc and its kin still go to"), isUnrecorded) << outcome.err;
    const auto isMimallocs = [](const LoadedStream& stream) { return stream.info.allocator == "mimalloc"; };
    EXPECT_EQ(std::ranges::count_if(trace.streams, isMimallocs), isUnrecorded ? 0 : 1) << outcome.err;
    for (const uint64_t size : {23, 5003, 4001, 5005, 5007})
        EXPECT_EQ(trace.first().released(size), 1) << size;
    if (GetParam() == "glibc")
        EXPECT_TRUE(trace.functionsOf(trace.first().made(5003).at(0)).starts_with("main;"));
}

using Mimalloc = Recorded;
HEAPSCAPE_ON(Mimalloc, "conda_mimalloc");

TEST_P(Mimalloc, Version3IsFoundAndNamed) {
    const StreamInfo& info = record({program("simple")}).first().info;
    EXPECT_THAT(property::text(info.properties, property::kAllocatorVersion).value_or(""),
                ::testing::MatchesRegex("3\\.[0-9]+\\.[0-9]+"));
}

TEST_P(Mimalloc, ABuildWithoutMallocIsPassedOver) {
    const RunOptions options{.environment = {"LD_LIBRARY_PATH=" + condaAllocators() + "/without-malloc"}};
    EXPECT_EQ(record({program("simple")}, {}, options).first().info.allocator, "mimalloc");
}

TEST(MimallocVersion, IsReadInEachOfItsForms) {
    const std::pair<unsigned, const char*> versions[] = {{209, "2.0.9"},   {315, "3.1.5"},
                                                         {3208, "3.2.8"},  {3210, "3.2.10"},
                                                         {30401, "3.4.1"}, {21012, "2.10.12"}};
    for (const auto& [number, expected] : versions) {
        shim::VersionText text;
        EXPECT_STREQ(shim::spellVersion(number, text), expected);
    }
}

}  // namespace
}  // namespace heapscape::testing
