#include "recorder/inspect/scan_roots.h"

#include <fmt/format.h>

#include "analysis/sites/function_names.h"
#include "formats/demangle/demangle.h"
#include "formats/range_map.h"
#include "formats/text.h"

namespace heapscape::recorder {
namespace {

using Rank = ScanRoot::Rank;

constexpr size_t kLongestRootName = 50;
constexpr size_t kMostRoots = 20'000;
// A function that calls no other may keep its variables this far below the stack pointer.
constexpr Bytes kRedZone{128};
// Around the thread pointer lie the thread's own variables, and the C library's record of it.
constexpr Bytes kThreadRecord{4096};

// The threads of a pool differ only in a number, and take turns with the same work.
std::string nameOfThreads(const ImageThread& thread, const ImageFacts& facts) {
    if (std::cmp_equal(thread.systemId, facts.pid)) return "main thread";
    std::string name;
    for (const char letter : thread.name) {
        const bool isDigit = letter >= '0' && letter <= '9';
        if (!isDigit || !name.ends_with('#')) name += isDigit ? '#' : letter;
    }
    return name.empty() ? "thread" : "thread " + printable(name, kLongestRootName);
}

std::string nameOfVariable(std::string_view symbol) {
    // Compilers number the static variables of functions, and those that link-time optimisation moves.
    std::string name = demangle(symbol.substr(0, symbol.find('.', 1)));
    for (const std::string_view noise : {"(anonymous namespace)::", "[abi:cxx11]"}) {
        if (const size_t at = name.find(noise); at != name.npos) name.erase(at, noise.size());
    }
    return analysis::shortName(name, kLongestRootName);
}

// Whose a range of addresses is.
struct RangeOwner {
    Rank rank = Rank::Mapping;
    std::string name{};
    const ModuleVariables::Module* module = nullptr;  // whose variables give the names instead

    bool operator==(const RangeOwner&) const = default;
};

class RootFinder {
public:
    RootFinder(const ProcessImage& image, const BlockIndex& index, const ModuleVariables& modules,
               PointerGraph& graph)
        : image_(image), index_(index), modules_(modules), graph_(graph), memory_(image) {}

    ScanRoots find(std::span<const FoundHeap> heaps) && {
        const ImageFacts& facts = image_.facts();
        for (const ImageMapping& mapping : facts.mappings) {
            if (!mapping.isPrivate) continue;
            const std::string file =
                printable(mapping.name.substr(mapping.name.rfind('/') + 1), kLongestRootName);
            land_.assign(mapping.range,
                         {Rank::Mapping, file.empty() ? "anonymous memory" : "mapping " + file});
        }
        for (const ImageThread& thread : facts.threads) addThread(thread);
        for (const ModuleVariables::Module& module : modules_.modules())
            land_.assign(module.range,
                         {module.isProgram ? Rank::ProgramVariable : Rank::LibraryVariable, "", &module});
        for (const FoundHeap& heap : heaps) leaveOut(heap);
        for (const auto& [range, owner] : land_.entries()) scan(range, owner);
        std::ranges::stable_sort(found_.roots, {}, &ScanRoot::rank);
        return std::move(found_);
    }

private:
    struct Word {
        Address at;
        Link link;
    };

    ScanRoot& rootOf(Rank rank, const std::string& name, const std::string& module = "") {
        const bool isOneTooMany = numbers_.size() >= kMostRoots && !numbers_.contains({name, module});
        const auto [entry, isNew] =
            numbers_.try_emplace({isOneTooMany ? "other memory" : name, module}, found_.roots.size());
        if (isNew) found_.roots.push_back({rank, entry->first.first, module});
        return found_.roots[entry->second];
    }

    std::optional<Link> linkOf(uint64_t word, Rank rank) const {
        const Address address = index_.untagged(word);
        if (!index_.mayBeInBlock(address)) return std::nullopt;
        // The allocator's calls leave its links on stacks, and stacks of ended threads are anonymous memory.
        return Link::of(word, address, index_.find(address), rank >= Rank::Thread);
    }

    // A stack pointer may also be in a coroutine's stack, which can have anything below it. So only the
    // first stack and those that the C library made are cut off there.
    void addThread(const ImageThread& thread) {
        const RangeOwner owner{Rank::Thread, nameOfThreads(thread, image_.facts())};
        for (const uint64_t word : thread.registers) {
            if (const auto link = linkOf(word, owner.rank))
                rootOf(owner.rank, owner.name).links.push_back(*link);
        }
        const Address own = thread.threadPointer;
        const ImageMapping* home = image_.mappingAt(own);
        if (home != nullptr && home->isPrivate) {
            land_.assign({own - std::min(kThreadRecord, own - home->range.begin),
                          std::min(own + kThreadRecord, home->range.end)},
                         owner);
        }
        const ImageMapping* stack = image_.mappingAt(thread.stackPointer);
        if (stack == nullptr || !stack->isPrivate) return;
        const ImageMapping* guard = image_.mappingAt(stack->range.begin - Bytes{1});
        const bool isFirst = stack->name == "[stack]";
        if (!isFirst && (stack != home || own < thread.stackPointer || guard == nullptr || guard->readable))
            return;
        const Address lowest =
            thread.stackPointer - std::min(kRedZone, thread.stackPointer - stack->range.begin);
        land_.assign({lowest, isFirst ? stack->range.end : own}, owner);
        land_.erase({stack->range.begin, lowest});
    }

    void leaveOut(const FoundHeap& heap) {
        for (const AddressRange table : heap.tables) land_.erase(table);
        auto block = heap.blocks.begin();
        for (const FoundRegion& region : heap.regions) {
            for (; block != heap.blocks.end() && block->address < region.range.begin; ++block)
                land_.erase(block->range());
            land_.erase(region.range);
            block = std::partition_point(block, heap.blocks.end(), [&](const FoundBlock& it) {
                return it.range().end <= region.range.end;
            });
        }
        for (; block != heap.blocks.end(); ++block) land_.erase(block->range());
    }

    // Unlike MemoryReader::forEachWord(), it goes on with the rest of a part that fails, and counts the loss.
    template <typename Visit>
    void forEachLink(AddressRange range, Rank rank, Bytes step, Visit& visit) {
        for (Address at{(raw(range.begin) + 7) & ~uint64_t{7}}; at < range.end;) {
            const AddressRange part{at, std::min(Address{(raw(at) / raw(step) + 1) * raw(step)}, range.end)};
            const std::span<const std::byte> bytes = memory_.view(part);
            if (bytes.empty() && step > image_.facts().pageSize) {
                forEachLink(part, rank, image_.facts().pageSize, visit);
            } else if (bytes.empty()) {
                found_.unreadable += part.size();
            }
            for (size_t offset = 0; offset + 8 <= bytes.size(); offset += 8) {
                uint64_t word = 0;
                std::memcpy(&word, bytes.data() + offset, sizeof word);
                if (const std::optional<Link> link = linkOf(word, rank))
                    visit(Word{at + Bytes{offset}, *link});
            }
            at = part.end;
        }
    }

    void scan(AddressRange range, const RangeOwner& owner) {
        std::vector<Word> unnamed;
        const ModuleVariables::Variable* variable = nullptr;
        ScanRoot* root = nullptr;
        const auto visit = [&](Word word) {
            if (owner.module == nullptr) {
                if (root == nullptr) root = &rootOf(owner.rank, owner.name);
            } else if (variable == nullptr || !variable->range.contains(word.at)) {
                variable = modules_.variableAt(*owner.module, word.at);
                if (variable == nullptr) return unnamed.push_back(word);
                root = &rootOf(owner.rank, nameOfVariable(variable->symbol), owner.module->fileName);
            }
            root->links.push_back(word.link);
        };
        for (const AddressRange part : image_.writtenIn(range))
            forEachLink(part, owner.rank, MemoryReader::kLongestView, visit);
        for (std::span<const Word> rest = unnamed; !rest.empty();)
            rest = rest.subspan(addUnnamed(rest, owner));
    }

    // Without symbols, a variable is named by its offset. Neighbouring pointers are taken for one array or
    // container if they are very many, if several lead to blocks of one shape, or if they lead to one block.
    // Returns how many it took.
    size_t addUnnamed(std::span<const Word> words, const RangeOwner& owner) {
        constexpr Bytes kWidestGap{1024};
        constexpr size_t kFewestAlike = 3;
        constexpr size_t kFewestOfAnyShape = 256;
        const auto isNear = [&](size_t i) {
            return i < words.size() && words[i].at - words[i - 1].at <= kWidestGap;
        };
        const auto shapeAt = [&](size_t i) { return graph_[words[i].link.target()].label; };
        size_t near = 1;
        while (isNear(near)) ++near;
        size_t alike = 1;
        while (alike < near && shapeAt(alike) == shapeAt(0)) ++alike;
        size_t same = 1;
        while (same < alike && words[same].link.target() == words[0].link.target()) ++same;
        const size_t count = near >= kFewestOfAnyShape ? near : alike >= kFewestAlike ? alike : same;
        const ModuleVariables::Module& module = *owner.module;
        ScanRoot& root = rootOf(owner.rank,
                                fmt::format("{}+{:#x}{}", printable(module.fileName, kLongestRootName / 2),
                                            raw(words[0].at) - module.bias, count > same ? "…" : ""),
                                module.fileName);
        for (const Word& word : words.first(count)) root.links.push_back(word.link);
        return count;
    }

    const ProcessImage& image_;
    const BlockIndex& index_;
    const ModuleVariables& modules_;
    PointerGraph& graph_;
    MemoryReader memory_;
    RangeMap<RangeOwner> land_;
    ScanRoots found_;
    std::map<std::pair<std::string, std::string>, size_t> numbers_;  // of the roots, by name and module
};

}  // namespace

ScanRoots findScanRoots(const ProcessImage& image, std::span<const FoundHeap> heaps, const BlockIndex& index,
                        const ModuleVariables& modules, PointerGraph& graph) {
    return RootFinder(image, index, modules, graph).find(heaps);
}

}  // namespace heapscape::recorder
