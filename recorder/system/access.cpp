#include "recorder/system/access.h"

#include <fmt/format.h>
#include <linux/capability.h>
#include <sys/stat.h>

#include "formats/text.h"

namespace heapscape::recorder {
namespace {

constexpr const char* kGainCapability =
    "run heapscape as root with CAP_SYS_PTRACE (sudo; in Docker, `--cap-add SYS_PTRACE`; in Kubernetes, "
    "`kubectl debug --profile=general --target=CONTAINER`, or SYS_PTRACE in the sidecar's "
    "`securityContext.capabilities.add`)";

// The first of the real, effective, saved and file system's ids.
std::string firstIdIn(const std::string& status, const char* label) {
    const std::string ids = statusField(status, label);
    return ids.substr(0, ids.find('\t'));
}

uint64_t capabilitiesIn(const std::string& status, const char* label) {
    return std::strtoull(statusField(status, label).c_str(), nullptr, 16);
}

std::optional<std::string> whyCapabilityIsNeeded(const AccessFacts& facts) {
    if (const std::string user = firstIdIn(facts.theirStatus, "Uid");
        user != firstIdIn(facts.ourStatus, "Uid"))
        return "it belongs to another user, " + user;
    if (const std::string group = firstIdIn(facts.theirStatus, "Gid");
        group != firstIdIn(facts.ourStatus, "Gid"))
        return "it runs in another group, " + group;
    if ((capabilitiesIn(facts.theirStatus, "CapPrm") & ~capabilitiesIn(facts.ourStatus, "CapEff")) != 0)
        return "it has capabilities that heapscape lacks";
    if (!facts.isDumpable) return "it has changed its user or forbidden debuggers, and so is not dumpable";
    return std::nullopt;
}

}  // namespace

AccessFacts AccessFacts::of(const ProcessFolder& process) {
    AccessFacts facts{process.text("status"), Descriptor::reading("/proc/self/status").contents(),
                      Descriptor::reading("/proc/sys/kernel/yama/ptrace_scope").contents().substr(0, 1)};
    // The files of a process that is not dumpable belong to root.
    struct stat file {};
    facts.isDumpable = fstat(process.open("status").get(), &file) != 0 ||
                       std::to_string(file.st_uid) == firstIdIn(facts.theirStatus, "Uid");
    // A tracer may hold any one of its threads.
    for (const int64_t thread : process.threads()) {
        std::string status = process.threadText(thread, "status");
        if (parseCount(statusField(status, "TracerPid")).value_or(0) != 0)
            facts.theirStatus = std::move(status);
    }
    return facts;
}

Refusal explainRefusal(const std::string& subject, const AccessFacts& facts) {
    const std::string state = statusField(facts.theirStatus, "State");
    if (state.empty() || state[0] == 'Z') return {subject, "it has exited", "give a process that runs"};
    if (statusField(facts.theirStatus, "VmSize").empty())
        return {subject, "it is a part of the kernel, and has no heap", "give a program's process"};
    if (const std::string tracer = statusField(facts.theirStatus, "TracerPid"); tracer != "0") {
        return {subject, fmt::format("process {} is tracing it already", tracer),
                "detach that debugger, strace or heapscape, and try again"};
    }
    if (facts.yamaScope == "3") {
        return {subject, "Yama forbids all tracing until the next boot (kernel.yama.ptrace_scope is 3)",
                "inspect a core file of it, or boot the machine or Kubernetes node with a lower value"};
    }
    if ((capabilitiesIn(facts.ourStatus, "CapEff") >> CAP_SYS_PTRACE & 1) == 0) {
        if (const std::optional<std::string> cause = whyCapabilityIsNeeded(facts))
            return {subject, *cause, kGainCapability};
        if (facts.yamaScope == "1" || facts.yamaScope == "2") {
            return {subject,
                    fmt::format("Yama forbids tracing it (kernel.yama.ptrace_scope is {})", facts.yamaScope),
                    fmt::format("set that to 0 with sysctl, or {}", kGainCapability)};
        }
    }
    if (statusField(facts.ourStatus, "Seccomp") == "2") {
        return {subject, "heapscape may not trace it, perhaps because of its own seccomp filter",
                fmt::format("{}; container runtimes then allow ptrace", kGainCapability)};
    }
    return {subject, "the kernel forbids tracing it, as AppArmor, SELinux or a user namespace may",
            "run heapscape as root on the host, or in Kubernetes with `kubectl debug --profile=sysadmin`"};
}

Descriptor openMemory(const ProcessFolder& process, int flags) {
    Descriptor memory = process.open("mem", flags);
    if (!memory || process.text("maps").empty())
        throw explainRefusal(process.subject(), AccessFacts::of(process));
    return memory;
}

}  // namespace heapscape::recorder
