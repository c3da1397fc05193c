// Runs `heapscape` to record a program or to replay a trace, and opens what it writes.
#pragma once

#include <QProcess>
#include <QTemporaryDir>

#include "viewer/ui/session.h"

namespace heapscape::viewer {

class Runner {
public:
    // `heapscape` is the path of the command.
    Runner(Session& session, QString heapscape);
    ~Runner();

    // The trace is followed while the program runs, and kept in the user's data folder.
    void record(const QStringList& command, const QString& allocator);
    // The first trace is replayed into a temporary file, which then opens beside it.
    void compareWith(const QString& allocator);

    QString sample() const;  // the path of the sample program; empty if it is not there
    QString task() const { return process_.state() == QProcess::NotRunning ? QString() : task_; }
    void stop() { process_.terminate(); }

private:
    void start(const QString& task, const QStringList& arguments, std::function<bool(bool succeeded)> adopt);
    void finish(bool succeeded);

    Session& session_;
    QString heapscape_;
    QString task_;
    QString recording_;
    QByteArray lastOutput_;
    std::function<bool(bool)> adopt_;  // says whether there was anything to open
    std::optional<QTemporaryDir> replays_;
    int replayCount_ = 0;
    QTimer awaitingTrace_;
    QProcess process_;
};

}  // namespace heapscape::viewer
