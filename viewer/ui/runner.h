// Runs `heapscape record`, and opens what it writes.
#pragma once

#include <QProcess>

#include "viewer/ui/session.h"

namespace heapscape::viewer {

class Runner {
public:
    // `heapscape` is the path of the command.
    Runner(Session& session, QString heapscape);
    ~Runner();  // stops the program, unless it was let go

    // The trace is followed while the program runs, and kept in the user's data folder. So is what the
    // program writes to standard error, since it may outlive the window.
    void record(const QStringList& command, const QString& allocator, bool everyStack = false);

    QString sample() const;  // the path of the sample program; empty if it is not there
    QString task() const { return process_.state() == QProcess::NotRunning ? QString() : task_; }
    const QString& recording() const { return recording_; }
    void stop() { process_.terminate(); }
    // The program and its recording go on without the window.
    void letGo() { process_.letGo(); }

private:
    class Recorder : public QProcess {
    public:
        void letGo() {
            disconnect();
            setProcessState(NotRunning);
        }
    };

    void finish();
    QString logPath() const { return recording_ + ".log"; }

    Session& session_;
    QString heapscape_;
    QString task_;
    QString recording_;
    QTimer awaitingTrace_;
    Recorder process_;
};

}  // namespace heapscape::viewer
