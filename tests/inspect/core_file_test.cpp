#include "recorder/inspect/core_file.h"

#include <elf.h>
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <fstream>

#include "formats/text.h"
#include "recorder/system/process_memory.h"
#include "tests/inspect/listed_heap.h"

namespace heapscape::testing {
namespace {

using namespace recorder;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;

std::string refusalOfCore(const std::string& path) {
    try {
        openCore(path);
    } catch (const Error& error) {
        return error.what();
    }
    return "accepted";
}

class CoreWrittenBy : public ::testing::TestWithParam<std::string> {};

TEST_P(CoreWrittenBy, AgreesWithTheKernelsAccountOfTheProcess) {
    ListedHeap program({.environment = {"MALLOC_ARENA_MAX=1", "PASSWORD=secret"},
                        .moreArguments = {std::string(200, 'a'), "two words"}});
    const pid_t pid = program.pid();
    const std::string maps = readFile(fmt::format("/proc/{}/maps", pid));
    const Bytes anonymous = ProcessMemory(pid).exactAnonymous().value();
    const std::string path = GetParam() == "gdb" ? program.coreByGdb() : program.coreByKernel();
    if (path.empty()) GTEST_SKIP() << "the kernel writes no core files here";

    const std::unique_ptr<ProcessImage> image = openCore(path);
    const ImageFacts& facts = image->facts();
    EXPECT_EQ(facts.pid, pid);
    EXPECT_EQ(facts.parentPid, getpid());
    EXPECT_EQ(facts.command, program.command());
    EXPECT_EQ(facts.executable, std::filesystem::canonical(program.command()[0]));
    EXPECT_EQ(facts.allocatorSettings, Words{"MALLOC_ARENA_MAX=1"});
    EXPECT_THAT(facts.warnings, ::testing::ElementsAre(HasSubstr("which pages were resident")));
    EXPECT_NEAR(static_cast<double>(raw(facts.pages.info.anonymous)), static_cast<double>(raw(anonymous)),
                0.03 * static_cast<double>(raw(anonymous)));

    MemoryReader memory(*image);
    ASSERT_EQ(facts.threads.size(), 3U);
    for (const ImageThread& thread : facts.threads) {
        EXPECT_FALSE(image->writtenIn({thread.stackPointer, thread.stackPointer + Bytes{8}}).empty());
        EXPECT_TRUE(memory.word(thread.threadPointer));
    }
    for (const MapEntry& entry : parseMemoryMap(maps)) {
        if (!entry.readable || entry.name.starts_with("[v") || !entry.isPrivate) continue;
        const ImageMapping* mapping = image->mappingAt(entry.range.begin);
        ASSERT_NE(mapping, nullptr) << entry.name;
        EXPECT_EQ(mapping->range, entry.range);
        EXPECT_EQ(mapping->name, entry.name);
        EXPECT_EQ(mapping->writable, entry.writable) << entry.name;
        EXPECT_EQ(mapping->executable, entry.executable) << entry.name;
        if (!entry.executable) continue;
        EXPECT_EQ(memory.get<char>(entry.range.begin), readFile(mapping->name).at(mapping->fileOffset));
        EXPECT_TRUE(image->openFile(*mapping));
    }
    for (const AddressRange block : program.blocks()) ASSERT_EQ(memory.get<char>(block.begin), 'x');
    EXPECT_FALSE(memory.word(Address{4096}));
}

INSTANTIATE_TEST_SUITE_P(CoreFile, CoreWrittenBy, ::testing::Values("gdb", "kernel"),
                         [](const auto& it) { return it.param; });

TEST(CoreFile, UsesNoProgramThatHasChangedButOneBesideTheCore) {
    const Scratch folder;
    const std::string original = buildPath("tests/inspected/listed_heap");
    std::filesystem::copy_file(original, folder / "program");
    std::optional<ListedHeap> program(ListedOptions{.program = folder / "program", .blocks = 100});
    const std::filesystem::path core = program->coreByGdb();
    std::filesystem::remove(folder / "program");
    std::filesystem::copy_file("/bin/true", folder / "program");
    const auto codeIsReadable = [&](const ProcessImage& image) {
        const auto code = std::ranges::find_if(image.facts().mappings, &ImageMapping::executable);
        EXPECT_EQ(code->name, image.facts().executable);
        EXPECT_EQ(MemoryReader(image).word(code->range.begin).has_value(),
                  static_cast<bool>(image.openFile(*code)));
        return static_cast<bool>(image.openFile(*code));
    };

    const std::unique_ptr<ProcessImage> without = openCore(core);
    EXPECT_THAT(without->facts().warnings, Contains(HasSubstr("/program is missing here, or changed")));
    EXPECT_FALSE(codeIsReadable(*without));

    std::filesystem::copy_file(original, core.parent_path() / "program");
    const std::unique_ptr<ProcessImage> with = openCore(core);
    EXPECT_THAT(with->facts().warnings, Not(Contains(HasSubstr("missing"))));
    EXPECT_TRUE(codeIsReadable(*with));
}

TEST(CoreFile, SaysWhatIsWrongWithAFile) {
    const ListedHeap program({.blocks = 100});
    const std::string path = program.coreByGdb();
    const Scratch folder;
    EXPECT_THAT(refusalOfCore(folder / "absent"), HasSubstr("absent: No such file"));
    EXPECT_THAT(refusalOfCore("/dev/null"), HasSubstr("no regular file"));
    EXPECT_THAT(refusalOfCore("/bin/true"), HasSubstr("a program or a library"));
    writeFile(folder / "empty", "");
    EXPECT_THAT(refusalOfCore(folder / "empty"), HasSubstr("no core file"));
    run({"zstd", folder / "empty"});
    EXPECT_THAT(refusalOfCore(folder / "empty.zst"), HasSubstr("coredumpctl dump"));

    const uintmax_t size = std::filesystem::file_size(path);
    for (const uintmax_t length : {size / 2, uintmax_t{5000}, uintmax_t{200}, uintmax_t{10}}) {
        std::filesystem::resize_file(path, length);
        EXPECT_THAT(refusalOfCore(path), HasSubstr("is cut off, at " + formatBytes(Bytes{length})));
    }
}

}  // namespace
}  // namespace heapscape::testing
