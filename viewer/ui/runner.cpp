#include "viewer/ui/runner.h"

#include <QDateTime>
#include <QDir>
#include <QFileInfo>
#include <QStandardPaths>

#include "viewer/paint/labels.h"

namespace heapscape::viewer {
namespace {

constexpr qint64 kLongestLastLine = 2000;
constexpr int kPatienceMilliseconds = 5000;

std::string pathOf(const QString& name) {
    return QFile::encodeName(name).toStdString();
}

}  // namespace

Runner::Runner(Session& session, QString heapscape) : session_(session), heapscape_(std::move(heapscape)) {
    process_.setStandardInputFile(QProcess::nullDevice());
    QObject::connect(&process_, &QProcess::finished, [this] { finish(); });
    QObject::connect(&process_, &QProcess::errorOccurred, [this](QProcess::ProcessError error) {
        if (error != QProcess::FailedToStart) return;
        awaitingTrace_.stop();
        session_.setMessage(heapscape_ + ": " + process_.errorString() +
                            "; install it beside heapscape-viewer");
    });
    awaitingTrace_.setInterval(1500);
    awaitingTrace_.callOnTimeout([this] {
        if (!QFileInfo::exists(recording_)) return;
        awaitingTrace_.stop();
        session_.open({{pathOf(recording_)}});
    });
}

Runner::~Runner() {
    process_.disconnect();
    if (task().isEmpty()) return;
    process_.terminate();
    process_.waitForFinished(kPatienceMilliseconds);
}

QString Runner::sample() const {
    const QFileInfo program(QFileInfo(heapscape_).dir().filePath("../lib/heapscape/fragment"));
    return program.isExecutable() ? program.canonicalFilePath() : QString();
}

void Runner::finish() {
    awaitingTrace_.stop();
    QFile log(logPath());
    // The status is the program's own, and a program that failed may be just the one to look at.
    if (QFileInfo::exists(recording_)) return session_.openFinished(pathOf(recording_));
    if (log.open(QIODevice::ReadOnly)) log.seek(std::max<qint64>(log.size() - kLongestLastLine, 0));
    const QByteArray lastLine = log.readAll().trimmed().split('\n').last();
    log.remove();
    session_.setMessage(lastLine.isEmpty() ? task_ + " was stopped." : label(lastLine.toStdString()));
}

void Runner::record(const QStringList& command, const QString& allocator, bool everyStack) {
    if (command.isEmpty()) return session_.setMessage("Type the program to record, with its arguments.");
    QStringList arguments;
    if (!allocator.isEmpty()) arguments << "--allocator" << allocator;
    if (everyStack) arguments << QStringList{"--stacks", "all"};
    start(Kind::Launch, QFileInfo(command.front()).fileName(), arguments << "--" << command);
}

void Runner::inspect(int64_t pid, const QString& name) {
    start(Kind::Inspect, name, {QString::number(pid)});
}

void Runner::attach(int64_t pid, const QString& name) {
    start(Kind::Attach, name, {"--attach", QString::number(pid)});
}

void Runner::start(Kind kind, const QString& name, const QStringList& arguments) {
    if (!task().isEmpty())
        return session_.setMessage(task_ + " is still under way. Stop it, or wait for it.");
    const QDir folder(QStandardPaths::writableLocation(QStandardPaths::GenericDataLocation) + "/heapscape");
    folder.mkpath(".");
    // A process chooses its own name.
    recording_ =
        folder.filePath(QString(name).replace('/', '_') +
                        QDateTime::currentDateTime().toString("-yyyyMMdd-hhmmss-zzz") + ".heapscape");
    const bool inspects = kind == Kind::Inspect;
    task_ = (inspects ? "Inspecting " : "Recording ") + name;
    ownsProgram_ = kind == Kind::Launch;
    session_.setMessage("");
    if (!inspects) awaitingTrace_.start();
    // The window shows the report that an inspection prints.
    process_.setProcessChannelMode(inspects ? QProcess::SeparateChannels : QProcess::ForwardedOutputChannel);
    process_.setStandardOutputFile(inspects ? QProcess::nullDevice() : QString());
    process_.setStandardErrorFile(logPath());
    process_.start(heapscape_, QStringList{inspects ? "inspect" : "record", "-o", recording_} + arguments);
}

}  // namespace heapscape::viewer
