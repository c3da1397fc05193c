// The input of jemalloc's mtrgraph, which the jemalloc of 2009 printed among the program's own messages:
//
//     <jemalloc>:utrace: 4242 0x8010006b0 = realloc(0x8010004a0, 5000)
#include "formats/import/text_format.h"
#include "formats/import/utrace.h"
#include "formats/import/utrace_text.h"

namespace heapscape::importing {
namespace {

constexpr std::string_view kPrefix = "<jemalloc>:utrace:";

struct Record {
    uint64_t pid = 0;
    std::optional<Event> event;
};

std::optional<Record> readRecord(std::string_view line) {
    const size_t at = line.find(kPrefix);
    if (at == std::string_view::npos) return std::nullopt;
    Scanner in(line.substr(at + kPrefix.size()));
    Record record;
    if (in.decimal(record.pid) && in.atBlank()) record.event = parseUtraceCall(in);
    return record;
}

class Parser : public LineParser {
public:
    explicit Parser(TraceBuilder& trace) : trace_(trace) {}

    LineKind parse(std::string_view line) override {
        const std::optional<Record> record = readRecord(line);
        if (!record) return LineKind::Foreign;
        if (!record->event) return LineKind::Damaged;
        if (line.ends_with("malloc_init()")) {
            trace_.exec(record->pid);
            return LineKind::Record;
        }
        return recordIf(addUtrace(trace_, trace_.process(record->pid), kNoThread, *record->event));
    }

private:
    TraceBuilder& trace_;
};

bool claims(std::string_view line) {
    return readRecord(line).value_or(Record{}).event.has_value();
}

}  // namespace

const TextFormat kMtrgraph{"mtrgraph", "run the program with JEMALLOC_OPTIONS=U", claims, openParser<Parser>};

}  // namespace heapscape::importing
