#include "formats/import/utrace.h"

namespace heapscape::importing {
namespace {

constexpr Address kFirstPageEnd{4096};

void learnStandIn(TraceBuilder& trace, Process& process, uint64_t systemThread, Address empty) {
    const bool returnedTwice = empty == process.lastEmpty && process.mender.isLive(empty);
    if (returnedTwice) trace.add(process, systemThread, {.released = empty, .op = Op::Free});
    if (returnedTwice || process.sharesEmptyBlocks) process.emptyStandIn = empty;
}

}  // namespace

uint64_t readUnsigned(std::string_view bytes, ByteOrder order) {
    uint64_t value = 0;
    for (size_t i = 0; i < bytes.size(); ++i) {
        value = value << 8 | static_cast<uint8_t>(bytes[order == ByteOrder::Big ? i : bytes.size() - 1 - i]);
    }
    return value;
}

std::optional<Event> decodeUtrace(std::string_view payload, ByteOrder order) {
    if ((payload.size() != 24 && payload.size() != 12) || payload.starts_with("RTLD")) return std::nullopt;
    const size_t width = payload.size() / 3;
    const auto word = [&](size_t index) { return readUnsigned(payload.substr(index * width, width), order); };
    Event event{.released = Address{word(0)}, .size = Bytes{word(1)}, .returned = Address{word(2)}};
    if (event.released == Address{}) {
        event.op = event.size == Bytes{} && !event.allocates() ? Op::Free : Op::Malloc;
    } else if (event.size == Bytes{}) {
        event = {.released = event.released, .op = Op::Free};
    } else {
        event.op = Op::Realloc;
    }
    return event;
}

bool isMarker(const Event& event) {
    return isFree(event.op) && (raw(event.released) == UINT64_MAX || raw(event.released) == UINT32_MAX);
}

Process& processRunning(TraceBuilder& trace, uint64_t pid, std::string_view command, bool startsUp) {
    const std::vector<std::string>& known = trace.process(pid).info().command;
    if (startsUp && !known.empty() && known.front() != command) trace.exec(pid);
    Process& process = trace.process(pid);
    if (!process.hasEvents() && !command.empty()) process.info().command = {std::string(command)};
    return process;
}

bool addUtrace(TraceBuilder& trace, Process& process, uint64_t systemThread, Event event) {
    if (isMarker(event)) {
        process.sharesEmptyBlocks = true;
        return true;
    }
    const auto isStandIn = [&](Address address) {
        return address < kFirstPageEnd || address == process.emptyStandIn;
    };
    if (event.op == Op::Malloc && event.size == Bytes{} && event.allocates()) {
        if (!isStandIn(event.returned)) learnStandIn(trace, process, systemThread, event.returned);
        if (isStandIn(event.returned)) return true;
        process.lastEmpty = event.returned;
    } else if (event.returned == process.lastEmpty) {
        process.lastEmpty = {};
    }
    if (isStandIn(event.released)) event.released = {};
    const Address freed = isFree(event.op) ? event.released : Address{};
    if (freed != Address{} && freed == process.lastFreed) {
        ++trace.mends().repeatedFrees;
        return true;
    }
    process.lastFreed = freed;
    return trace.add(process, systemThread, event);
}

}  // namespace heapscape::importing
