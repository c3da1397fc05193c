// The chosen site's stack and source, and what can be done with it.
#include <QBoxLayout>
#include <QComboBox>
#include <QFile>
#include <QFileInfo>
#include <QFontDatabase>
#include <QPlainTextEdit>
#include <QProcess>
#include <QPushButton>
#include <QTextBlock>

#include "analysis/sites/site_names.h"
#include "viewer/paint/labels.h"
#include "viewer/ui/editor.h"
#include "viewer/ui/panels.h"
#include "viewer/ui/plain_words.h"

namespace heapscape::viewer {
namespace {

class SourcePanel : public QWidget {
public:
    SourcePanel(Session& session, Findings& findings, Replays& replays)
        : session_(session), findings_(findings) {
        frames_->setObjectName("frames");
        frames_->setAccessibleName("The site's heaviest stack");
        frames_->setSizeAdjustPolicy(QComboBox::AdjustToMinimumContentsLengthWithIcon);
        text_->setObjectName("source");
        text_->setAccessibleName("Source code");
        text_->setReadOnly(true);
        text_->setPlaceholderText("Choose a site to see its line of code.");
        text_->setFrameShape(QFrame::NoFrame);
        text_->setLineWrapMode(QPlainTextEdit::NoWrap);
        QFont mono = QFontDatabase::systemFont(QFontDatabase::FixedFont);
        mono.setPixelSize(11);
        text_->setFont(mono);
        auto* layout = new QVBoxLayout(this);
        layout->setContentsMargins(4, 4, 4, 0);
        edit_->setObjectName("edit");
        edit_->setToolTip("Open this line in your editor");
        pool_->setObjectName("pool");
        pool_->setToolTip("Replay the trace with this site's blocks in a pool of their own");
        auto* controls = new QHBoxLayout(controls_);
        controls->setContentsMargins(0, 0, 0, 0);
        controls->addWidget(frames_, 1);
        controls->addWidget(edit_);
        controls->addWidget(pool_);
        layout->addWidget(controls_);
        layout->addWidget(text_);
        connect(frames_, &QComboBox::activated, this, [this] { showLine(); });
        connect(edit_, &QPushButton::clicked, this, [this] { edit(); });
        connect(pool_, &QPushButton::clicked, this,
                [this, &replays] { replays.tryPoolFor(lines_.front().function); });
        findings.watch(Findings::kSites, [this] { showStack(); });
        session.watch(this, kFilter | kTraces, [this] { showStack(); });
        session.watch(this, kLook, [this] { showLine(); });
        controls_->hide();
    }

private:
    static constexpr qint64 kLargestFile = 16 << 20;
    static constexpr uint32_t kContextLines = 100;

    void showStack() {
        std::vector<SourceLine> lines;
        if (const std::optional<analysis::SiteId> site = session_.filter().site;
            site && !session_.traces().empty()) {
            const analysis::Sites& sites = session_.map().sites();
            const std::optional<analysis::Origin> origin = findings_.originOf(*site);
            if (origin) lines = sites.linesFromSite(*origin);
            if (lines.empty()) lines = {sites.lineOf(*site)};
            onNames_ = origin ? plainWords(adviceOnNames(sites, *origin).value_or("")) : "";
        }
        pool_->setEnabled(!findings_.isOfMappings());
        if (std::exchange(lines_, lines) == lines) return;
        frames_->clear();
        for (const SourceLine& line : lines_)
            frames_->addItem((frames_->count() == 0 ? "" : "called from ") + label(line));
        controls_->setVisible(!lines_.empty());
        showLine();
    }

    void showCallersInstead(const QString& reason) {
        QStringList shown = {reason, ""};
        for (const SourceLine& line : lines_)
            shown << (&line == &lines_.front() ? "" : "  from ") + label(line);
        if (!onNames_.isEmpty()) shown << "" << onNames_;
        text_->setLineWrapMode(QPlainTextEdit::WidgetWidth);
        text_->setPlainText(shown.join('\n'));
    }

    const SourceLine& shownLine() const { return lines_.at(static_cast<size_t>(frames_->currentIndex())); }

    void edit() {
        QStringList command = editorCommand(QFile::decodeName(shownLine().file.c_str()), shownLine().line,
                                            QProcessEnvironment::systemEnvironment());
        if (command.isEmpty())
            return session_.setMessage("No editor was found. Name one in the variable VISUAL.");
        const QString program = command.takeFirst();
        if (!QProcess::startDetached(program, command))
            session_.setMessage(program + " cannot be started. Name another editor in the variable VISUAL.");
    }

    void showLine() {
        text_->clear();
        text_->setExtraSelections({});
        if (lines_.empty()) return;
        edit_->setEnabled(false);
        const SourceLine& line = shownLine();
        if (line.file.empty())
            return showCallersInstead("No source line is known here, for want of debug symbols.");
        QFile file(QFile::decodeName(line.file.c_str()));
        // The name comes from the trace, and could be a pipe or a device.
        if (!QFileInfo(file).isFile() || file.size() > kLargestFile || !file.open(QIODevice::ReadOnly)) {
            return showCallersInstead("This machine cannot read\n" + label(line.file));
        }
        edit_->setEnabled(true);
        text_->setLineWrapMode(QPlainTextEdit::NoWrap);
        const QByteArray contents = file.read(file.size());
        const uint32_t first = line.line > kContextLines ? line.line - kContextLines : 1;
        QStringList shown;
        qsizetype begin = 0;
        for (uint32_t number = 1; begin < contents.size() && number <= line.line + kContextLines; ++number) {
            const qsizetype found = contents.indexOf('\n', begin);
            const qsizetype end = found < 0 ? contents.size() : found;
            if (number >= first) {
                const QString words =
                    QString::fromUtf8(contents.mid(begin, std::min<qsizetype>(end - begin, 400)))
                        .remove('\r')
                        .replace('\t', "    ");
                shown << QString::number(number).rightJustified(5) + "  " + words;
            }
            begin = end + 1;
        }
        text_->setPlainText(shown.join('\n'));
        QTextEdit::ExtraSelection mark{
            QTextCursor(text_->document()->findBlockByNumber(static_cast<int>(line.line - first))), {}};
        mark.format.setBackground(blend(session_.theme().plot, session_.theme().lit, 0.25));
        mark.format.setProperty(QTextFormat::FullWidthSelection, true);
        if (mark.cursor.isNull()) return;
        text_->setExtraSelections({mark});
        text_->setTextCursor(mark.cursor);
        text_->centerCursor();
    }

    Session& session_;
    Findings& findings_;
    std::vector<SourceLine> lines_;
    QString onNames_;
    QWidget* controls_ = new QWidget;
    QPushButton* edit_ = new QPushButton("Edit");
    QPushButton* pool_ = new QPushButton("Try a pool");
    QComboBox* frames_ = new QComboBox;
    QPlainTextEdit* text_ = new QPlainTextEdit;
};

}  // namespace

QWidget* makeSourcePanel(Session& session, Findings& findings, Replays& replays) {
    return new SourcePanel(session, findings, replays);
}

}  // namespace heapscape::viewer
