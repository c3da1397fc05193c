// Allocators and runtimes whose blocks a trace lacks are named, and nothing else is.

#include "formats/properties.h"
#include "formats/text.h"
#include "recorder/launch/allocator_choice.h"
#include "recorder/symbols/module_signs.h"
#include "tests/recorder/recorded.h"

namespace heapscape::testing {
namespace {

Words namesIn(const std::string& file) {
    Words names;
    for (const UnseenAllocator* allocator : recorder::allocatorsIn(recorder::Descriptor::reading(file)))
        names.emplace_back(allocator->name);
    return names;
}

Words unseenIn(const LoadedStream& stream) {
    return split(property::text(stream.info.properties, property::kUnseenAllocators).value_or(""), '\n');
}

TEST(ModuleSigns, AreFoundInTheAllocatorsOwnStrippedLibraries) {
    for (const std::string name : {"jemalloc", "mimalloc", "tcmalloc"})
        EXPECT_EQ(namesIn(recorder::AllocatorChoice::parse(name).library), Words{name});
}

TEST(ModuleSigns, AreNotFoundInProgramsThatCallOrNameAnAllocator) {
    EXPECT_EQ(namesIn(program("jemalloc_user")), Words{});
    EXPECT_EQ(namesIn(buildPath("bin/heapscape")), Words{}) << "it holds the table of signs";
    EXPECT_EQ(namesIn(buildPath("CMakeCache.txt")), Words{});
}

TEST(ModuleSigns, AreNotFoundInAFileThatIsCutShort) {
    const Scratch scratch;
    const std::string whole = readFile(program("linked_in"));
    for (size_t size = 0; size < whole.size(); size = 3 * size + 7) {
        writeFile(scratch / "cut", whole.substr(0, size));
        EXPECT_EQ(namesIn(scratch / "cut"), Words{}) << size;
    }
}

using Unseen = Recorded;
HEAPSCAPE_ON(Unseen, "glibc", "jemalloc", "mimalloc");

TEST_P(Unseen, ALinkedInAllocatorThatCannotBePatchedIsNamedAndItsMappingsAreRecorded) {
    for (const std::string name : {"linked_in_inlined", "linked_in_stripped"}) {
        const LoadedStream& heap = record({program(name)}).first();
        EXPECT_EQ(unseenIn(heap), Words{"jemalloc " + program(name)});
        EXPECT_FALSE(heap.notesOf(NoteKind::OwnMap).empty());
    }
}

TEST_P(Unseen, ARuntimeThatIsLoadedLaterIsNamed) {
    const Words found = unseenIn(record({program("linked_in"), program("libruntime.so")}).first());
    EXPECT_EQ(found.back(), "ruby " + program("libruntime.so"));
}

TEST_P(Unseen, ASharedAllocatorIsNot) {
    EXPECT_EQ(unseenIn(record({program("simple")}).first()), Words{});
    if (std::string(GetParam()) == "jemalloc")
        EXPECT_EQ(unseenIn(record({program("jemalloc_user")}).first()), Words{});
}

TEST_P(Unseen, PythonIsNamed) {
    const Words found = unseenIn(record({"/usr/bin/python3", "-c", "pass"}).first());
    ASSERT_EQ(found.size(), 1);
    EXPECT_TRUE(found[0].starts_with("python /usr/"));
}

}  // namespace
}  // namespace heapscape::testing
