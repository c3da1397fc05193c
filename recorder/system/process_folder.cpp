#include "recorder/system/process_folder.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "formats/text.h"

namespace heapscape::recorder {
namespace {

Descriptor openBelow(const Descriptor& folder, const std::string& path, int flags = O_RDONLY) {
    return Descriptor(openat(folder.get(), path.c_str(), flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
}

bool hasExited(const std::string& status) {
    const std::string state = statusField(status, "State");
    return state.empty() || state[0] == 'Z' || state[0] == 'X';
}

std::vector<int64_t> numberedEntries(const std::string& folder) {
    std::vector<int64_t> numbers;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(folder, error); !error && entry != end(entry);
         entry.increment(error)) {
        if (const auto number = parseCount(entry->path().filename().string()))
            numbers.push_back(static_cast<int64_t>(*number));
    }
    return numbers;
}

}  // namespace

std::string statusField(std::string_view status, std::string_view label) {
    const size_t line = status.find(fmt::format("\n{}:", label));
    if (line == std::string_view::npos) return "";
    status.remove_prefix(line + label.size() + 2);
    status = status.substr(0, status.find('\n'));
    return std::string(status.substr(std::min(status.size(), status.find_first_not_of(" \t"))));
}

ProcessFolder::ProcessFolder(int64_t pid) : pid_(pid) {
    const std::string status = Descriptor::reading(fmt::format("/proc/{}/status", pid)).contents();
    pid_ = static_cast<int64_t>(parseCount(statusField(status, "Tgid")).value_or(0));
    folder_ = Descriptor::reading(fmt::format("/proc/{}", pid_));
    if (!folder_) {
        throw Refusal(fmt::format("process {}", pid), "there is no such process here",
                      "give its number as `ps` shows it where heapscape runs (a sidecar needs "
                      "`shareProcessNamespace: true`, and `kubectl debug` needs `--target`)");
    }
    const std::string name = openBelow(folder_, "comm").contents();
    subject_ = fmt::format("process {} ({})", pid_, printable(name.substr(0, name.size() - 1)));
}

std::vector<int64_t> ProcessFolder::threads() const {
    std::vector<int64_t> threads = numberedEntries(fmt::format("/proc/self/fd/{}/task", folder_.get()));
    // Only the first thread lingers after its exit.
    if (hasExited(threadText(pid_, "status"))) std::erase(threads, pid_);
    return threads;
}

std::vector<int64_t> ProcessFolder::descendants() const {
    std::map<std::string, std::vector<int64_t>> children;
    for (const int64_t pid : numberedEntries("/proc")) {
        const std::string status = Descriptor::reading(fmt::format("/proc/{}/status", pid)).contents();
        if (!hasExited(status) || statusField(status, "Threads") != "1")
            children[statusField(status, "PPid")].push_back(pid);
    }
    std::vector<int64_t> all = std::exchange(children[std::to_string(pid_)], {});
    for (size_t i = 0; i < all.size(); ++i)
        std::ranges::copy(std::exchange(children[std::to_string(all[i])], {}), std::back_inserter(all));
    return all;
}

std::string ProcessFolder::livePath(const std::string& name) const {
    if (!hasExited(threadText(pid_, "status"))) return name;
    const std::vector<int64_t> living = threads();
    return living.empty() ? name : fmt::format("task/{}/{}", living.front(), name);
}

Descriptor ProcessFolder::open(const std::string& name, int flags) const {
    return openBelow(folder_, livePath(name), flags);
}

std::string ProcessFolder::link(const std::string& name) const {
    std::error_code ignored;
    return std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}/{}", folder_.get(), livePath(name)),
                                         ignored);
}

std::string ProcessFolder::threadText(int64_t thread, const std::string& name) const {
    return openBelow(folder_, fmt::format("task/{}/{}", thread, name)).contents();
}

Descriptor ProcessFolder::openMapped(const MapEntry& entry) const {
    if (!entry.name.starts_with('/')) return {};
    // The first works for a deleted file too, but only with CAP_SYS_ADMIN.
    for (const std::string& path :
         {fmt::format("map_files/{:x}-{:x}", raw(entry.range.begin), raw(entry.range.end)),
          fmt::format("root{}", entry.name), std::string("exe")}) {
        // Merely opening a device can disturb it.
        const Descriptor found = open(path, O_PATH);
        struct stat status {};
        if (fstat(found.get(), &status) == 0 && S_ISREG(status.st_mode) && status.st_ino == entry.inode)
            return Descriptor::reading(fmt::format("/proc/self/fd/{}", found.get()));
    }
    return {};
}

bool readMemory(const Descriptor& memory, Address address, std::span<std::byte> into) {
    while (!into.empty()) {
        const ssize_t got = pread(memory.get(), into.data(), into.size(), static_cast<off_t>(raw(address)));
        if (got <= 0) return false;
        into = into.subspan(static_cast<size_t>(got));
        address += Bytes{static_cast<uint64_t>(got)};
    }
    return true;
}

bool writeMemory(const Descriptor& memory, Address address, std::span<const std::byte> bytes) {
    return pwrite(memory.get(), bytes.data(), bytes.size(), static_cast<off_t>(raw(address))) ==
           std::ssize(bytes);
}

}  // namespace heapscape::recorder
