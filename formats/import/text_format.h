// What a text format provides. To add one, define a TextFormat in a file of its own and list it here.
#pragma once

#include <memory>
#include <string_view>

#include "formats/import/trace_builder.h"

namespace heapscape::importing {

enum class LineKind : uint8_t {
    Record,
    Other,    // the format's own, but not about the heap: a system call, a report
    Foreign,  // a prompt, a title, the program's output
    Damaged,  // begins like a record and is none, so that a call is missing
};

constexpr LineKind recordIf(bool wellFormed) {
    return wellFormed ? LineKind::Record : LineKind::Damaged;
}

class LineParser {
public:
    virtual ~LineParser() = default;
    // The line is not blank, and has no blanks at its end. May throw Refusal.
    virtual LineKind parse(std::string_view line) = 0;
    virtual void finish() {}
};

struct TextFormat {
    const char* name;
    const char* howToRecord;
    // Whether this line, seen alone, is surely one of the format's.
    bool (*claims)(std::string_view line);
    // `sample` is the text from the first claimed line on, as far as it has been read ahead.
    std::unique_ptr<LineParser> (*open)(TraceBuilder& trace, std::string_view sample);
    // Whether the reader should look for a record behind the program's unfinished line.
    bool mayFollowOutput = false;
};

template <typename Parser>
std::unique_ptr<LineParser> openParser(TraceBuilder& trace, std::string_view /*sample*/) {
    return std::make_unique<Parser>(trace);
}

constexpr const char* kHowToRecordUtrace = "run the program under `ktrace -t u` with MALLOC_CONF=utrace:true";

extern const TextFormat kKdump, kMtrgraph, kMtrace, kValgrind, kHeaptrack, kLogalloc, kAndroid, kCmt;
constexpr const TextFormat* kTextFormats[] = {&kKdump,     &kMtrgraph, &kMtrace,  &kValgrind,
                                              &kHeaptrack, &kLogalloc, &kAndroid, &kCmt};

// Removes the first line from `text`, and returns it without trailing blanks.
std::string_view takeLine(std::string_view& text);

}  // namespace heapscape::importing
