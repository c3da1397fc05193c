// The answer, across the top of the window: one trace's findings, or how a comparison came out.
#include <QBoxLayout>
#include <QLabel>

#include "analysis/explain/lead.h"
#include "viewer/paint/labels.h"
#include "viewer/ui/panels.h"
#include "viewer/ui/plain_words.h"
#include "viewer/ui/prose.h"
#include "viewer/ui/table.h"

namespace heapscape::viewer {
namespace {

constexpr int kBannerLines = 5;
constexpr int kFindingsWidth = 330;

class Banner : public QWidget {
public:
    Banner(Session& session, Findings& findings, Replays& replays)
        : session_(session), findings_(findings), replays_(replays) {
        setObjectName("banner");
        QFont bold = font();
        bold.setBold(true);
        kind_->setObjectName("verdictKind");
        kind_->setTextFormat(Qt::PlainText);
        kind_->setFont(bold);
        kind_->setWordWrap(false);
        kind_->setMaximumWidth(kFindingsWidth);
        list_->setHeaderHidden(true);
        list_->setRootIsDecorated(false);
        list_->setSortingEnabled(false);
        list_->setAlternatingRowColors(false);
        list_->setSelectionMode(QAbstractItemView::SingleSelection);
        list_->viewport()->setCursor(Qt::PointingHandCursor);
        hint_->setWordWrap(false);
        hint_->setMinimumWidth(1);
        auto* heading = new QHBoxLayout;
        heading->addWidget(kind_);
        heading->addWidget(hint_, 1);
        auto* left = new QVBoxLayout;
        left->setSpacing(3);
        left->addLayout(heading);
        left->addWidget(list_, 1);
        left->addStretch();
        auto* layout = new QHBoxLayout(this);
        layout->setContentsMargins(10, 6, 6, 6);
        layout->setSpacing(14);
        layout->addLayout(left);
        layout->addWidget(prose_, 1);
        for (const auto chosen : {&QTreeWidget::itemClicked, &QTreeWidget::itemActivated}) {
            connect(list_, chosen, this, [this](const QTreeWidgetItem* row) {
                told_ = Table::keyOf(row);
                findings_.showFinding(analysis::Finding(findings_.verdict.value().findings.at(told_)));
                tell();
            });
        }
        findings.watch(Findings::kVerdict, [this] { list(); });
        replays.watch([this] { tell(); });
        session.watch(this, kTraces | kLook, [this] { tell(); });
        list();
    }

protected:
    void resizeEvent(QResizeEvent*) override {
        list_->setFixedWidth(std::min(kFindingsWidth, width() * 2 / 5));
    }
    void paintEvent(QPaintEvent*) override {
        QPainter(this).fillRect(0, height() - 1, width(), 1, session_.theme().grid);
    }

private:
    void list() {
        Sheet sheet{{"Finding", "Size"}};
        if (findings_.verdict) {
            const bool isScaled = !session_.map().heap().summary().sample.isWhole();
            for (const analysis::Finding& finding : findings_.verdict->findings) {
                sheet.rows.push_back(
                    {{{label(titleOf(finding.cause))},
                      {QString(finding.growing ? "↗ " : "") + (isScaled ? "≈" : "") + label(finding.bytes)}},
                     sheet.rows.size(),
                     finding.growing ? "It is growing." : ""});
            }
        }
        if (told_ >= sheet.rows.size()) told_ = 0;
        list_->showSheet(sheet);
        tell();
    }

    void setKind(const QString& words, const QColor& colour) {
        kind_->setText(kind_->fontMetrics().elidedText(words, Qt::ElideMiddle, kFindingsWidth - 30));
        kind_->setStyleSheet(
            QString("background: %1; color: %2; border-radius: 4px; padding: 2px 8px")
                .arg(blend(session_.theme().window, colour, 0.45).name(), session_.theme().text.name()));
    }

    void tell() {
        const size_t traces = session_.traces().size();
        const bool hasFindings = traces == 1 && list_->topLevelItemCount() != 0;
        // It has one height, so that the map does not jump when the sentences come. Two maps need more room.
        setFixedHeight((traces == 2 ? kBannerLines - 1 : kBannerLines) * fontMetrics().lineSpacing() + 20);
        setVisible(traces != 0);
        list_->setVisible(hasFindings);
        hint_->setText(hasFindings ? "click a finding to see it" : "");
        if (traces == 2) tellStanding();
        if (traces == 1 && findings_.verdict) tellVerdict(*findings_.verdict);
        if (traces == 1 && !findings_.verdict) setKind("judging…", session_.theme().grid);
        prose_->publish();
    }

    void tellVerdict(const analysis::Verdict& verdict) {
        const Theme& theme = session_.theme();
        setKind(verdict.kind ? label(nameOf(*verdict.kind)) : "no verdict",
                verdict.kind ? theme.colourOf(*verdict.kind) : theme.grid);
        if (session_.traces().front().growing && verdict.findings.empty() && tellOfRecording(verdict)) return;
        for (int row = 0; row < list_->topLevelItemCount(); ++row)
            list_->topLevelItem(row)->setIcon(
                0, swatch(theme.colourOf(verdictOf(verdict.findings.at(static_cast<size_t>(row)).cause))));
        if (!verdict.findings.empty()) {
            const analysis::Finding& finding = verdict.findings.at(told_);
            list_->setCurrentItem(list_->topLevelItem(static_cast<int>(told_)));
            prose_->plain(plainWords(finding.explanation)).newLine();
            prose_->strong("What to do:", theme.accent).plain(plainWords(finding.remedy)).newLine();
        }
        for (const std::string& remark : verdict.remarks)
            prose_->coloured(plainWords(remark), verdict.findings.empty() ? theme.text : theme.muted);
    }

    // Green would say more than is known of a run that is not over. True if live data is rising, in which
    // case the verdict's remarks are behind the times.
    bool tellOfRecording(const analysis::Verdict& verdict) {
        const Theme& theme = session_.theme();
        const analysis::Heap& heap = session_.map().heap();
        const std::optional<analysis::LivePoint> foot = footOfRecentRise(heap);
        setKind(foot           ? "rising"
                : verdict.kind ? "healthy so far"
                               : "recording",
                foot ? theme.warning : theme.retained);
        if (!foot) return false;
        prose_->strong("Live data has risen from " + label(foot->live) + " at " +
                       instantLabel(session_.map(), foot->at) + " to " +
                       label(heap.timeline().live.back().live) + ".");
        prose_->plain("It is too early to tell a leak from a start. Drag on a plot to see which sites gain.");
        return true;
    }

    void tellStanding() {
        const Theme& theme = session_.theme();
        const std::optional<size_t> shown = replays_.shownRow();
        const analysis::Comparison comparison = replays_.comparison();
        const analysis::Standing standing = standingOf(comparison);
        setKind(label(standing.title), standing.winner ? theme.accent : theme.retained);
        prose_->strong(plainWords(standing.margin)).newLine();
        prose_->plain(label(standing.cause)).plain(label(standing.time)).newLine();
        if (shown && *shown != standing.challenger && *shown != 0)
            prose_
                ->plain("B is " + label(comparison.rows[*shown].label) + ". " +
                        label(describeAgainstFirst(comparison, *shown)))
                .newLine();
        prose_->coloured(plainWords(standing.trust), comparison.isRefuted() ? theme.warning : theme.muted);
        if (!shown && comparison.trust)
            prose_->coloured("Compare ▸ Every allocator checks that, and measures time.", theme.muted);
    }

    Session& session_;
    Findings& findings_;
    Replays& replays_;
    size_t told_ = 0;  // the finding whose sentences are shown
    QLabel* kind_ = new QLabel;
    QLabel* hint_ = noteLabel("findingsHint");
    Table* list_ = new Table("findings", "Findings");
    Prose* prose_ = new Prose("verdict", "The verdict");
};

}  // namespace

QWidget* makeBanner(Session& session, Findings& findings, Replays& replays) {
    return new Banner(session, findings, replays);
}

}  // namespace heapscape::viewer
