#include "recorder/system/headroom.h"

#include <fmt/format.h>

#include <tuple>

namespace heapscape::recorder {

std::optional<Bytes> availableMemory() {
    return Headroom().now();
}

CgroupWatch cgroupOf(const ProcessFolder& process) {
    const std::string membership = process.text("cgroup");
    CgroupWatch ours(membership, "/sys/fs/cgroup");
    if (ours.isFound() || membership == Descriptor::reading("/proc/self/cgroup").contents()) return ours;
    return {membership, fmt::format("/proc/{}/root/sys/fs/cgroup", process.pid())};
}

Headroom::Headroom() : cgroup_(Descriptor::reading("/proc/self/cgroup").contents(), "/sys/fs/cgroup") {}

std::optional<Bytes> Headroom::now() const {
    const std::string kilobytes =
        statusField(Descriptor::reading("/proc/meminfo").contents(), "MemAvailable");
    const std::optional<Bytes> room = cgroup_.room();
    if (kilobytes.empty()) return room;
    const Bytes available{std::strtoull(kilobytes.c_str(), nullptr, 10) << 10};
    return std::min(available, room.value_or(available));
}

HeadroomWatch::HeadroomWatch(Headroom headroom, Bytes reserve, std::function<void()> giveUp)
    : thread_(
          [headroom = std::move(headroom), reserve, giveUp = std::move(giveUp)](const std::stop_token& stop) {
              // No process faults pages in faster than this, so with much room there is no need to look
              // often.
              constexpr uint64_t kBytesPerMillisecond = 16 << 20;
              std::mutex mutex;
              std::condition_variable_any never;
              for (std::unique_lock lock(mutex); !stop.stop_requested();) {
                  const Bytes room = headroom.now().value_or(Bytes{UINT64_MAX});
                  if (room < reserve) return giveUp();
                  const uint64_t safeFor =
                      std::clamp<uint64_t>(raw(room - reserve) / kBytesPerMillisecond, 2, 200);
                  never.wait_for(lock, stop, std::chrono::milliseconds(safeFor), [] { return false; });
              }
          }) {}

void offerToOomKiller(int64_t pid) {
    const Descriptor file(open(fmt::format("/proc/{}/oom_score_adj", pid).c_str(), O_WRONLY | O_CLOEXEC));
    std::ignore = write(file.get(), "1000", 4);
}

}  // namespace heapscape::recorder
