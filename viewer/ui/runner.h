// Runs `heapscape record` or `heapscape inspect`, and opens what it writes.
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
    // These two leave the process running, whether they end or are stopped. `name` is for the file.
    void inspect(int64_t pid, const QString& name);
    void attach(int64_t pid, const QString& name);

    QString sample() const;  // the path of the sample program; empty if it is not there
    QString task() const { return process_.state() == QProcess::NotRunning ? QString() : task_; }
    const QString& recording() const { return recording_; }
    bool ownsProgram() const { return ownsProgram_; }  // which stop() then ends too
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

    enum class Kind { Launch, Attach, Inspect };

    void start(Kind kind, const QString& name, const QStringList& arguments);
    void finish();
    QString logPath() const { return recording_ + ".log"; }

    Session& session_;
    QString heapscape_;
    QString task_;
    QString recording_;
    bool ownsProgram_ = false;
    QTimer awaitingTrace_;
    Recorder process_;
};

}  // namespace heapscape::viewer
