// What is found of an allocator in a file, before anything runs.

#include <gmock/gmock.h>
#include <gnu/libc-version.h>

#include "recorder/attach/patch_area.h"
#include "recorder/launch/allocator_choice.h"
#include "tests/recorder/recorded.h"

namespace heapscape::testing {
namespace {

using recorder::ModuleAllocator;
using ::testing::IsSupersetOf;

ModuleAllocator onlyAllocatorIn(const std::string& path) {
    const std::vector<ModuleAllocator> found =
        recorder::findAllocators(recorder::Descriptor::reading(path), path);
    EXPECT_EQ(found.size(), 1) << path;
    return found.at(0);
}

// The names of its entries, all of which can be patched.
Words patchableIn(const ModuleAllocator& allocator) {
    const recorder::PatchPlan plan =
        planPatches(allocator, {1 << 30, Address{1 << 29}, {}, probe::HeapNumber{}, Bytes{4096}});
    EXPECT_LE(plan.area.size(), raw(areaBytesFor(allocator)));
    Words names;
    for (const recorder::EntryPoint& entry : allocator.entries) names.push_back(entry.name);
    return names;
}

TEST(ModuleAllocators, GlibcIsFoundSharedAndStatic) {
    const ModuleAllocator shared = onlyAllocatorIn("/lib/x86_64-linux-gnu/libc.so.6");
    EXPECT_EQ(shared.version, gnu_get_libc_version());
    for (const ModuleAllocator& glibc : {shared, onlyAllocatorIn(program("static"))}) {
        EXPECT_STREQ(glibc.allocator->name, "glibc");
        EXPECT_THAT(patchableIn(glibc),
                    IsSupersetOf({"malloc", "calloc", "realloc", "free", "posix_memalign"}));
        EXPECT_NE(glibc.usableSize, Address{});
    }
}

TEST(ModuleAllocators, SharedLibrariesNeedNoSymbolTable) {
    const std::pair<const char*, Words> expected[] = {
        {"jemalloc", {"malloc", "sdallocx", "_Znwm"}},
        {"mimalloc", {"mi_malloc", "mi_free", "mi_heap_calloc"}},
        {"tcmalloc", {"tc_malloc", "tc_free", "tc_new"}}};
    for (const auto& [name, entries] : expected) {
        const ModuleAllocator found = onlyAllocatorIn(recorder::AllocatorChoice::parse(name).library);
        EXPECT_STREQ(found.allocator->name, name);
        EXPECT_TRUE(found.definesMalloc);
        EXPECT_NE(found.version, "");
        EXPECT_THAT(patchableIn(found), IsSupersetOf(entries));
    }
}

TEST(ModuleAllocators, ALinkedInOneNeedsIt) {
    const ModuleAllocator found = onlyAllocatorIn(program("linked_in"));
    EXPECT_THAT(patchableIn(found), IsSupersetOf({"malloc", "free", "mallocx", "sdallocx", "mallctl"}));
    EXPECT_TRUE(found.version.starts_with("5.")) << found.version;
    EXPECT_EQ(onlyAllocatorIn(program("linked_in_stripped")).obstacle, "the file is stripped");
}

TEST(ModuleAllocators, OtherFilesHaveNone) {
    for (const std::string& path : {program("simple"), program("jemalloc_user"), buildPath("CMakeCache.txt")})
        EXPECT_TRUE(recorder::findAllocators(recorder::Descriptor::reading(path), path).empty()) << path;
}

}  // namespace
}  // namespace heapscape::testing
