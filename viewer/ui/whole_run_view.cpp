#include <QWidget>

#include "viewer/paint/whole_run_plots.h"
#include "viewer/ui/panels.h"

namespace heapscape::viewer {
namespace {

// It takes no room unless the trace has a history.
class WholeRunView : public QWidget {
public:
    WholeRunView(Session& session, size_t trace) : session_(session) {
        setObjectName(QString("wholeRun%1").arg(trace));
        setAccessibleName("Memory over the whole run, of which the map shows the end");
        hide();
        session.watch(this, kTraces | kLook, [this, trace] {
            const std::vector<Trace>& traces = session_.traces();
            plots_ = trace < traces.size() ? WholeRunPlots(traces[trace].map->sites(), session_.theme())
                                           : WholeRunPlots();
            setVisible(!plots_.isEmpty());
            update();
        });
    }

protected:
    void paintEvent(QPaintEvent*) override {
        QPainter painter(this);
        plots_.paint({painter, session_.theme()}, rect());
    }

private:
    Session& session_;
    WholeRunPlots plots_;
};

}  // namespace

QWidget* makeWholeRunView(Session& session, size_t trace) {
    return new WholeRunView(session, trace);
}

}  // namespace heapscape::viewer
