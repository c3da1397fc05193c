#include "formats/export/perfetto.h"

#include <utility>

#include "formats/export/quoting.h"
#include "formats/text.h"

namespace heapscape::exporting {

void writePerfetto(Output& out, const StreamInfo& stream, const Series& series, std::span<const Note> notes) {
    const int64_t pid = stream.pid > 0 ? stream.pid : 1;  // Perfetto keeps 0 for the idle task
    const auto begin = [&](char phase, std::string_view name, EventNumber event, Nanoseconds time) {
        const uint64_t nanoseconds = series.hasClock ? raw(time) : raw(event) * 1000;
        out.print(",\n{{\"ph\":\"{}\",\"pid\":{},\"ts\":{}.{:03},\"name\":{}", phase, pid, nanoseconds / 1000,
                  nanoseconds % 1000, doubleQuoted(name));
    };
    out.print(
        "{{\"traceEvents\":[\n{{\"ph\":\"M\",\"pid\":{},\"name\":\"process_name\",\"args\":{{\"name\":{}}}}}",
        pid,
        doubleQuoted(programName(stream) + sampleSuffix(stream) +
                     (series.hasClock ? "" : " (1 us = 1 event)")));
    for (const Series::Row& row : series.rows) {
        begin('C', "heap", row.event, row.time);
        const char* separator = "";
        out.print(",\"args\":{{");
        for (size_t column = 0; column < series.columns.size(); ++column) {
            if (!row.values[column]) continue;
            out.print("{}{}:{}", std::exchange(separator, ","), doubleQuoted(series.columns[column]),
                      *row.values[column]);
        }
        out.print("}}}}");
    }
    for (const Note& note : notes) {
        if (note.kind != NoteKind::Mark && note.kind != NoteKind::Gap) continue;
        begin('i', note.kind == NoteKind::Mark ? note.text : "events lost", note.event, note.time);
        out.print(",\"s\":\"p\"}}");
    }
    out.print("\n]}}\n");
}

}  // namespace heapscape::exporting
