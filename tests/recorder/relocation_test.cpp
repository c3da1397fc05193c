// Patched functions are run here, and must do what they did before.

#include "recorder/machine/relocation.h"

#include <gmock/gmock.h>
#include <sys/mman.h>

#include <cstring>

namespace heapscape::recorder {
namespace {

using ::testing::HasSubstr;

// The function lies at its start, with a helper and a constant behind it.
class Playground {
public:
    static constexpr size_t kHelper = 0x100;
    static constexpr size_t kConstant = 0x200;
    static constexpr size_t kPointer = 0x208;
    static constexpr size_t kDetour = 0x300;
    static constexpr size_t kTrampoline = 0x400;

    explicit Playground(Code function) : function_(std::move(function)) {
        std::memset(memory_, 0xcc, kSize);
        write(at(0), function_);
        write(at(kHelper), {0x48, 0x8b, 0x04, 0x24, 0xc3});  // returns its return address
        write(at(kConstant), {42, 0, 0, 0, 0, 0, 0, 0});
        const Address helper = at(kHelper);
        std::memcpy(memory_ + kPointer, &helper, sizeof helper);
        write(at(kDetour), {0xb8, 7, 0, 0, 0, 0xc3});  // returns 7
    }
    ~Playground() { munmap(memory_, kSize); }

    Address at(size_t offset) const { return Address{reinterpret_cast<uintptr_t>(memory_) + offset}; }
    static uint64_t call(Address address, uint64_t argument) {
        return reinterpret_cast<uint64_t (*)(uint64_t)>(raw(address))(argument);
    }
    EntryPatch patch() {
        EntryPatch patch = planEntryPatch({at(0), function_, {memory_ + function_.size(), 15}}, at(kDetour),
                                          at(kTrampoline));
        write(at(kTrampoline), patch.trampoline);
        write(patch.at, patch.replacement);
        return patch;
    }
    static void write(Address address, const Code& code) {
        std::memcpy(reinterpret_cast<void*>(raw(address)), code.data(), code.size());
    }

private:
    static constexpr size_t kSize = 4096;
    Code function_;
    uint8_t* memory_ = static_cast<uint8_t*>(
        mmap(nullptr, kSize, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
};

std::string refusalOf(const FunctionCode& function, Address detour = Address{0x2000}) {
    try {
        planEntryPatch(function, detour, detour + Bytes{32});
    } catch (const CannotPatch& cause) {
        return cause.what();
    }
    return "none";
}

TEST(Relocation, KeepsWhatAFunctionDoes) {
    const std::pair<const char*, Code> functions[] = {
        {"pushes", {0x55, 0x53, 0x48, 0x8d, 0x47, 0x01, 0x5b, 0x5d, 0xc3}},
        {"landing pad", {0xf3, 0x0f, 0x1e, 0xfa, 0x48, 0x8d, 0x47, 0x01, 0x90, 0xc3}},
        {"load by its own address", {0x48, 0x8b, 0x05, 0xf9, 0x01, 0, 0, 0xc3}},
        {"the same before an immediate",
         {0x48, 0x83, 0x3d, 0xf8, 0x01, 0, 0, 42, 0x0f, 0x94, 0xc0, 0x0f, 0xb6, 0xc0, 0xc3}},
        {"short branch", {0x85, 0xff, 0x74, 0x06, 0xb8, 1, 0, 0, 0, 0xc3, 0xb8, 2, 0, 0, 0, 0xc3}},
        {"long branch", {0x85, 0xff, 0x0f, 0x85, 3, 0, 0, 0, 0x31, 0xc0, 0xc3, 0x89, 0xf8, 0xc3}},
        {"jump", {0xe9, 1, 0, 0, 0, 0xcc, 0x89, 0xf8, 0xc3}},
        {"call", {0x50, 0xe8, 0xfa, 0, 0, 0, 0x59, 0xc3}},
        {"call through a pointer", {0x50, 0xff, 0x15, 0x01, 0x02, 0, 0, 0x59, 0xc3}},
        {"shorter than a jump", {0x89, 0xf8, 0xc3}},
    };
    for (const auto& [name, code] : functions) {
        SCOPED_TRACE(name);
        Playground ground(code);
        const uint64_t before[] = {ground.call(ground.at(0), 0), ground.call(ground.at(0), 9)};
        const EntryPatch patch = ground.patch();
        EXPECT_EQ(ground.call(ground.at(0), 0), 7);
        EXPECT_EQ(ground.call(ground.at(ground.kTrampoline), 0), before[0]);
        EXPECT_EQ(ground.call(ground.at(ground.kTrampoline), 9), before[1]);
        ground.write(patch.at, patch.original);
        EXPECT_EQ(ground.call(ground.at(0), 9), before[1]);
    }
}

TEST(Relocation, SaysWhereAStoppedThreadGoesOn) {
    // Three times `inc edi`, then `mov eax, edi`.
    Playground ground({0xff, 0xc7, 0xff, 0xc7, 0xff, 0xc7, 0x89, 0xf8, 0xc3});
    const EntryPatch patch = ground.patch();
    EXPECT_EQ(patch.resumeAt(ground.at(0)), ground.at(0));
    for (const size_t offset : {2U, 4U, 6U})
        EXPECT_EQ(ground.call(patch.resumeAt(ground.at(offset)), 0), 3 - offset / 2);
}

TEST(Relocation, RefusesWithTheReason) {
    const Address entry{0x1000};
    const Code plain{0x55, 0x53, 0x48, 0x8d, 0x47, 0x01, 0x5b, 0x5d, 0xc3};
    EXPECT_EQ(refusalOf({entry, Code{0x31, 0xc0, 0xc3}, plain}), "it is only 3 bytes long");
    EXPECT_THAT(refusalOf({entry, Code{0x31, 0xc0, 0xff, 0xc0, 0xff, 0xcf, 0x75, 0xfa, 0xc3}}),
                HasSubstr("a branch leads to its byte 2"));
    EXPECT_THAT(refusalOf({entry, plain, {}, std::vector{entry, entry + Bytes{1}}}), HasSubstr("its byte 1"));
    EXPECT_THAT(refusalOf({entry, Code{0xff, 0xd7, 0x90, 0x90, 0x90, 0xc3}}), HasSubstr("computed call"));
    EXPECT_THAT(refusalOf({entry, Code{0xe3, 0x04, 0x90, 0x90, 0x90, 0x90, 0xc3}}), HasSubstr("jrcxz"));
    EXPECT_THAT(refusalOf({entry, Code{0x90, 0x90, 0x90, 0x90, 0x90, 0x06}}),
                HasSubstr("no known instruction"));
    EXPECT_THAT(refusalOf({entry, plain}, Address{uint64_t{1} << 32}), HasSubstr("within a jump"));
}

}  // namespace
}  // namespace heapscape::recorder
