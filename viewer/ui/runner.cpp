#include "viewer/ui/runner.h"

#include <QDateTime>
#include <QDir>
#include <QFileInfo>
#include <QStandardPaths>

#include "viewer/paint/labels.h"

namespace heapscape::viewer {
namespace {

constexpr qsizetype kKeptOutput = 2000;
constexpr int kPatienceMilliseconds = 5000;

std::string pathOf(const QString& name) {
    return QFile::encodeName(name).toStdString();
}

}  // namespace

Runner::Runner(Session& session, QString heapscape) : session_(session), heapscape_(std::move(heapscape)) {
    process_.setProcessChannelMode(QProcess::ForwardedOutputChannel);
    process_.setStandardInputFile(QProcess::nullDevice());
    QObject::connect(&process_, &QProcess::readyReadStandardError, [this] {
        lastOutput_ = (lastOutput_ + process_.readAllStandardError()).right(kKeptOutput);
    });
    QObject::connect(&process_, &QProcess::finished, [this](int status, QProcess::ExitStatus exit) {
        finish(status == 0 && exit == QProcess::NormalExit);
    });
    QObject::connect(&process_, &QProcess::errorOccurred, [this](QProcess::ProcessError error) {
        if (error != QProcess::FailedToStart) return;
        lastOutput_ = (heapscape_ + ": cannot be run; install it beside heapscape-viewer").toUtf8();
        finish(false);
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
    process_.terminate();
    process_.waitForFinished(kPatienceMilliseconds);
}

QString Runner::sample() const {
    const QFileInfo program(QFileInfo(heapscape_).dir().filePath("../lib/heapscape/fragment"));
    return program.isExecutable() ? program.canonicalFilePath() : QString();
}

void Runner::start(const QString& task, const QStringList& arguments, std::function<bool(bool)> adopt) {
    task_ = task;
    adopt_ = std::move(adopt);
    lastOutput_.clear();
    session_.setMessage("");
    process_.start(heapscape_, arguments);
}

void Runner::finish(bool succeeded) {
    awaitingTrace_.stop();
    if (adopt_(succeeded)) return;
    const QByteArray lastLine = lastOutput_.trimmed().split('\n').last();
    session_.setMessage(lastLine.isEmpty() ? task_ + " was stopped." : label(lastLine.toStdString()));
}

void Runner::record(const QStringList& command, const QString& allocator) {
    if (command.isEmpty()) return session_.setMessage("Type the program to record, with its arguments.");
    if (!task().isEmpty())
        return session_.setMessage(task_ + " is still under way. Stop it, or wait for it.");
    const QDir folder(QStandardPaths::writableLocation(QStandardPaths::GenericDataLocation) + "/heapscape");
    folder.mkpath(".");
    const QString name = QFileInfo(command.front()).fileName();
    recording_ =
        folder.filePath(name + QDateTime::currentDateTime().toString("-yyyyMMdd-hhmmss-zzz") + ".heapscape");
    QStringList arguments = {"record", "-o", recording_};
    if (!allocator.isEmpty()) arguments << "--allocator" << allocator;
    awaitingTrace_.start();
    // The status is the program's own, and a program that failed may be just the one to look at.
    start("Recording " + name, arguments << "--" << command, [this](bool) {
        if (!QFileInfo::exists(recording_)) return false;
        // Opening it afresh chooses among all its processes, and puts the cursor where the verdict lies.
        session_.open({{pathOf(recording_)}});
        return true;
    });
}

void Runner::compareWith(const QString& allocator) {
    if (session_.traces().empty()) return;
    if (!task().isEmpty())
        return session_.setMessage(task_ + " is still under way. Stop it, or wait for it.");
    if (!replays_) replays_.emplace();
    if (!replays_->isValid())
        return session_.setMessage("No temporary folder can be made for the replay; set TMPDIR.");
    const Trace& first = session_.traces().front();
    const analysis::Heap& heap = first.map->heap();
    const QString output = replays_->filePath(QString("replay-%1.heapscape").arg(++replayCount_));
    QStringList arguments = {
        "replay",      QFileInfo(QFile::decodeName(first.source.path.c_str())).absoluteFilePath(),
        "--allocator", allocator,
        "-o",          output};
    if (first.streams.size() > 1) {
        arguments << "--pid" << QString::number(heap.stream().pid) << "--image"
                  << QString::number(analysis::imageNumber(heap.reader(), heap.stream().id));
        if (!heap.stream().pool.empty()) arguments << "--pool" << QString::fromStdString(heap.stream().pool);
    }
    start("Replaying on " + allocator, arguments, [this, source = first.source, output](bool succeeded) {
        if (succeeded) session_.open({source, {.path = pathOf(output), .skipFrames = source.skipFrames}});
        return succeeded;
    });
}

}  // namespace heapscape::viewer
