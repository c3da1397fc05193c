// The subcommands. Each is defined in the file of its name.
#pragma once

#include "cli/command.h"

namespace heapscape::cli {

void declareInspect(Command& command);
void declareRecord(Command& command);
void declareStart(Command& command);
void declareStop(Command& command);
void declareSnapshot(Command& command);
void declareSymbolize(Command& command);
void declareReport(Command& command);
void declareGraph(Command& command);
void declareView(Command& command);
void declareCheck(Command& command);
void declareReplay(Command& command);
void declareDiff(Command& command);
void declareAdvise(Command& command);
void declareImport(Command& command);
void declareExport(Command& command);
void declareSql(Command& command);

// In the order of --help.
inline std::vector<Command> subcommands() {
    constexpr std::pair<const char*, void (*)(Command&)> kAll[] = {
        {"inspect", declareInspect}, {"record", declareRecord},     {"start", declareStart},
        {"stop", declareStop},       {"snapshot", declareSnapshot}, {"symbolize", declareSymbolize},
        {"report", declareReport},   {"graph", declareGraph},       {"view", declareView},
        {"replay", declareReplay},   {"diff", declareDiff},         {"advise", declareAdvise},
        {"check", declareCheck},     {"import", declareImport},     {"export", declareExport},
        {"sql", declareSql},
    };
    std::vector<Command> commands;
    for (const auto& [name, declare] : kAll) declare(commands.emplace_back(name));
    return commands;
}

}  // namespace heapscape::cli
