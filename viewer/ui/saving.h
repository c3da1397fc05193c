// Writes what the window shows into a file, in the background. A file appears whole or not at all.
#pragma once

#include "viewer/ui/replays.h"

namespace heapscape::viewer {

class Saver {
public:
    enum class What : uint8_t {
        Picture,  // SVG if the name ends so, else PNG
        Page,
        Replay,  // the second trace
    };

    Saver(Session& session, const Replays& replays)
        : session_(session), replays_(replays), lane_(session.activity()) {}

    bool canSave(What what) const;
    // The user has agreed to replace the file. `done` is called if it was written.
    void save(What what, const QString& path, std::function<void()> done);

private:
    Session& session_;
    const Replays& replays_;
    Lane lane_;
};

}  // namespace heapscape::viewer
