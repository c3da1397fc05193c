#include <QMouseEvent>
#include <QWidget>

#include "viewer/paint/labels.h"
#include "viewer/ui/panels.h"

namespace heapscape::viewer {
namespace {

// Callers above, sites below. A click chooses the heaviest site under a bar; a double click widens the bar.
class FlameGraph : public QWidget {
public:
    FlameGraph(Session& session, Findings& findings) : session_(session), findings_(findings) {
        setObjectName("flames");
        setAccessibleName("Flame graph");
        setMouseTracking(true);
        findings.watch(Findings::kSites, [this] { layOut(0); });
        session.watch(this, kFilter | kLook, [this] { update(); });
    }

protected:
    void paintEvent(QPaintEvent* event) override {
        QPainter painter(this);
        const Canvas canvas{painter, session_.theme()};
        painter.fillRect(event->rect(), canvas.theme.plot);
        if (bars_.empty()) canvas.text(rect(), "No blocks here.", canvas.theme.muted, Qt::AlignHCenter);
        for (const Bar& bar : bars_) {
            const QRectF box = boxOf(bar);
            if (!box.intersects(event->rect())) continue;
            const Node& node = nodes()[bar.node];
            const std::string& search = session_.filter().function;
            const bool marked =
                bar.node != 0 && ((!search.empty() && node.line.function.find(search) != std::string::npos) ||
                                  (node.children.empty() &&
                                   session_.filter().site == session_.map().sites().siteOf(node.heaviest)));
            const double warmth = static_cast<double>(std::hash<std::string>()(node.line.function) % 64) / 63;
            const QColor colour = marked          ? QColor(0x5dfdc0)
                                  : bar.node == 0 ? QColor(0xb9c0cc)
                                                  : blend(0xf7c46c, 0xf08a5d, warmth);
            painter.fillRect(box.adjusted(0, 0, box.width() > 3 ? -1 : 0, -1), colour);
            if (box.width() > 28)
                canvas.text(box.adjusted(4, 0, -3, -1),
                            fittedName(nameOf(bar), QFontMetricsF(labelFont()), box.width() - 7), 0x1b2230);
        }
    }

    void mouseMoveEvent(QMouseEvent* event) override {
        const Bar* bar = barAt(event->position());
        setToolTip(bar == nullptr ? "" : "<p>" + nameOf(*bar).toHtmlEscaped() + "</p>");
    }
    void mousePressEvent(QMouseEvent* event) override {
        const Bar* bar = barAt(event->position());
        if (bar != nullptr && bar->node != 0)
            chooseSite(session_, session_.map().sites().siteOf(nodes()[bar->node].heaviest));
    }
    void mouseDoubleClickEvent(QMouseEvent* event) override {
        if (const Bar* bar = barAt(event->position())) layOut(bar->node);
    }

private:
    using Node = analysis::CallTree::Node;
    struct Bar {
        size_t node;
        int depth;
        double left;  // as shares of the width
        double width;
    };
    static constexpr int kBarHeight = 17;
    static constexpr double kNarrowest = 0.001;

    const std::vector<Node>& nodes() const { return findings_.sites->topDown.nodes; }
    double weightOf(size_t node) const {
        return countsBlocks(findings_.sites->found.listing) ? nodes()[node].total.blocks
                                                            : nodes()[node].total.bytes;
    }
    QRectF boxOf(const Bar& bar) const {
        return {bar.left * width(), static_cast<double>(bar.depth * kBarHeight), bar.width * width(),
                kBarHeight};
    }

    QString nameOf(const Bar& bar) const {
        const double weight = weightOf(bar.node);
        return (bar.node == 0 ? "all" : label(nodes()[bar.node].line.function)) + " · " +
               (countsBlocks(findings_.sites->found.listing)
                    ? countLabel(static_cast<uint64_t>(std::round(weight)), "block")
                    : bytesLabel(weight));
    }

    const Bar* barAt(QPointF point) const {
        const auto bar = std::find_if(bars_.begin(), bars_.end(),
                                      [&](const Bar& each) { return boxOf(each).contains(point); });
        return bar == bars_.end() ? nullptr : &*bar;
    }

    void layOut(size_t widened) {
        bars_.clear();
        if (findings_.sites && !nodes().empty() && weightOf(widened) > 0) {
            std::vector<size_t> path = {widened};
            while (path.back() != 0) path.push_back(nodes()[path.back()].parent);
            for (auto node = path.rbegin(); node != path.rend(); ++node)
                bars_.push_back({*node, static_cast<int>(bars_.size()), 0, 1});
            for (size_t next = bars_.size() - 1; next < bars_.size(); ++next) {
                const Bar parent = bars_[next];
                double left = parent.left;
                for (const size_t child : nodes()[parent.node].children) {
                    const double share = weightOf(child) / weightOf(widened);
                    if (share >= kNarrowest) bars_.push_back({child, parent.depth + 1, left, share});
                    left += share;
                }
            }
        }
        setMinimumHeight(bars_.empty() ? 0 : (bars_.back().depth + 1) * kBarHeight);
        update();
    }

    Session& session_;
    Findings& findings_;
    std::vector<Bar> bars_;
};

}  // namespace

QWidget* makeFlameGraph(Session& session, Findings& findings) {
    return new FlameGraph(session, findings);
}

}  // namespace heapscape::viewer
