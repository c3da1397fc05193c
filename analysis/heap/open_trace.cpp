#include "analysis/heap/open.h"
#include "formats/import/import.h"

namespace heapscape::analysis {

std::shared_ptr<const TraceReader> openTrace(const std::filesystem::path& path, const Progress& progress,
                                             ReadLock readLock, InterpreterFrames frames) {
    if (path != "-" && TraceReader::looksLikeTrace(path)) {
        auto reader = std::make_shared<TraceReader>(path, readLock);
        reader->show(frames);
        return reader;
    }
    return openImported(path, {.progress = std::bind_front(&Progress::update, &progress)});
}

}  // namespace heapscape::analysis
