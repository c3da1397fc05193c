// A module's file, held open from the moment that the module is announced, so that an upgrade or a
// deletion during the recording does no harm. One object serves every process that loads the module.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <unordered_map>

#include "formats/stacks.h"
#include "recorder/probe/rule_table.h"
#include "recorder/symbols/runtime_signs.h"
#include "recorder/system/descriptor.h"

struct Elf;
struct Dwarf_CFI_s;

namespace heapscape::recorder {

class ModuleFile {
public:
    // Null unless the file is ELF with this build id. An empty build id matches any file.
    static std::shared_ptr<ModuleFile> open(const std::string& path, const std::string& buildId);
    ModuleFile(std::string path, Descriptor file, Elf* elf);
    ~ModuleFile();

    const std::string& path() const { return path_; }
    const Descriptor& descriptor() const { return file_; }

    // Offsets are addresses less the load bias. Thread-safe.
    probe::UnwindRule ruleFor(uint64_t returnOffset);
    // What the loader would put there, up to the end of the segment.
    std::span<const uint8_t> bytesAt(uint64_t offset) const;
    // Up to `size` bytes of the same. They are read, since a page that we touched would halve the program's
    // share.
    std::vector<uint8_t> copyOf(uint64_t offset, size_t size) const;
    std::optional<uint64_t> unwindIndexOffset() const { return unwindIndex_; }
    // Thread-safe.
    const RuntimeSigns& runtimes() const;

private:
    std::string path_;
    Descriptor file_;
    Elf* elf_;
    std::map<uint64_t, std::span<const uint8_t>> segments_;
    std::optional<uint64_t> unwindIndex_;

    mutable std::mutex mutex_;  // guards the rest
    mutable std::optional<RuntimeSigns> runtimes_;
    Dwarf_CFI_s* unwindTables_ = nullptr;
    std::unordered_map<uint64_t, probe::UnwindRule> rules_;
};

std::string toHex(std::span<const uint8_t> bytes);

}  // namespace heapscape::recorder
