#include <fmt/format.h>

#include "cli/help.h"
#include "cli/reference/reference.h"
#include "formats/text.h"
#include "formats/version.h"

namespace heapscape::cli {
namespace {

// One line of text, whose hyphens and quotes can still be pasted into a shell.
std::string roff(const std::string& text) {
    std::string escaped = text.starts_with('.') ? "\\&" : "";
    for (const char letter : text) {
        escaped += letter == '\\'   ? "\\e"
                   : letter == '-'  ? "\\-"
                   : letter == '\'' ? "\\(aq"
                   : letter == '`'  ? "\\(ga"
                                    : std::string(1, letter);
    }
    return escaped;
}

std::string heading(const std::string& name, const std::string& summary) {
    return fmt::format(".TH {0} 1 \"\" \"Heapscape {1}\"\n.nh\n.ad l\n.SH NAME\n{0} \\- {2}\n.SH SYNOPSIS\n",
                       roff(name), kVersion, roff(summary));
}

std::string examples(const std::string& lines) {
    std::string text = ".SH EXAMPLES\n.EX\n";
    for (const std::string& line : split(lines, '\n')) text += roff(line) + "\n";
    return text + ".EE\n";
}

constexpr Fonts kFonts{[](const std::string& text) { return "\\fB" + roff(text) + "\\fR"; },
                       [](const std::string& text) { return "\\fI" + roff(text) + "\\fR"; }};

}  // namespace

std::string manPage(const Command& command) {
    std::string page =
        heading("heapscape-" + command.name(), command.summary()) + synopsisOf(command, kFonts);
    page += "\n.SH OPTIONS\n";
    for (const Parameter& parameter : command.parameters()) {
        page += fmt::format(".TP\n{}\n{}.\n", usageOf(parameter, kFonts), roff(parameter.help));
        if (const std::string usual = defaultOf(parameter); !usual.empty())
            page += fmt::format("The default is {}.\n", kFonts.literal(usual));
    }
    return page + examples(command.example()) +
           ".SH SEE ALSO\n.BR heapscape (1),\nfor the exit status and the manual.\n";
}

std::string overviewManPage(const std::vector<Command>& commands) {
    std::string page =
        heading("heapscape", kSummary) + R"(\fBheapscape\fR \fICOMMAND\fR [\fIOPTION\fR...] [\fIARG\fR...]
.SH DESCRIPTION
Heapscape tells why a process's memory is larger than its data, and what would shrink it.
It records every allocation with its address, draws address space against event time,
names the code that keeps pages resident, and replays the trace on other allocators.
.SH COMMANDS
)";
    for (const Command& command : commands)
        page += fmt::format(".TP\n.BR heapscape\\-{} (1)\n{}.\n", command.name(), roff(command.summary()));
    return page + R"(.SH EXIT STATUS
.TP
0
Success.
.TP
1
An error, which is named on standard error; or \fBcheck\fR found a fault.
.TP
2
A mistake in the arguments.
.TP
3, 4, 5
\fBdiff\fR found a regression, had a row that failed, or was inconclusive.
.PP
\fBrecord\fR ends as its program does: with the same status, or of the same signal.
It exits with 127 if the program is missing, and 126 if it cannot be run.
)" + examples(kExample) +
           ".SH SEE ALSO\nThe manual, which begins at \\fIshare/doc/heapscape/README.md\\fR in the "
           "installation.\n";
}

}  // namespace heapscape::cli
