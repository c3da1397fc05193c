// Another process's folder in /proc. It follows that process alone: once that has gone, every file is empty,
// even if its number has been given to another.
#pragma once

#include <span>

#include "formats/error.h"
#include "recorder/system/descriptor.h"
#include "recorder/system/memory_map.h"

namespace heapscape::recorder {

// The process has gone, or we may not look into it.
class Refusal : public Error {
public:
    using Error::Error;
};

class ProcessFolder {
public:
    // A thread's id stands for its process. Throws Refusal if there is no such process.
    explicit ProcessFolder(int64_t pid);

    int64_t pid() const { return pid_; }
    // "process 42 (redis-server)", as the subject of an Error.
    const std::string& subject() const { return subject_; }
    // Those that have not exited.
    std::vector<int64_t> threads() const;
    // Each after its parent, and without zombies.
    std::vector<int64_t> descendants() const;

    // These three go through a thread that lives, since the first one may have exited.
    Descriptor open(const std::string& name, int flags = O_RDONLY) const;
    std::string text(const std::string& name) const { return open(name).contents(); }
    std::string link(const std::string& name) const;
    std::string threadText(int64_t thread, const std::string& name) const;

    // The file behind a mapping, in whatever container. Closed if it cannot be had, or is another by now.
    Descriptor openMapped(const MapEntry& entry) const;

private:
    std::string livePath(const std::string& name) const;

    int64_t pid_;
    Descriptor folder_;
    std::string subject_;
};

// What follows "LABEL:" in the text of a status file; empty if there is no such line.
std::string statusField(std::string_view status, std::string_view label);

// Through a process's `mem` file, which unlike process_vm_readv() leaves pages shared with its relatives.
bool readMemory(const Descriptor& memory, Address address, std::span<std::byte> into);
bool writeMemory(const Descriptor& memory, Address address, std::span<const std::byte> bytes);

}  // namespace heapscape::recorder
