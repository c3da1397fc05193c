// Opens a trace in the real window, zooms and pans, and prints what `./dev bench viewer` tabulates.
#include <fmt/format.h>
#include <sys/resource.h>

#include <QApplication>

#include "viewer/ui/main_window.h"
#include "viewer/ui/map_view.h"

namespace heapscape::viewer {
namespace {

class Driver {
public:
    explicit Driver(const std::string& path) {
        clock_.start();
        session_.watch(&window_, kLoading, [this] { noteLoading(); });
        session_.open({{path}});
        window_.resize(MainWindow::kUsualSize);
        window_.show();
        waitFor([this] {
            return !session_.traces().empty() && (session_.traces()[0].backdrop || map_.sharpPicture());
        });
        map_.repaint();
        if (!previews_.empty()) {
            fmt::print("recorded totals\t{:.0f} ms\n", totalsShown_);
            fmt::print("first part of the map\t{:.0f} ms\n", previews_.front());
            fmt::print("parts shown in all\t{}\n", previews_.size());
        }
        fmt::print("first picture\t{:.0f} ms\n", now());
        // From here on, a gap between two beats is time in which the window could not answer.
        lastBeat_ = now();
        heartbeat_.callOnTimeout([this] { stalls_.push_back(now() - std::exchange(lastBeat_, now())); });
        heartbeat_.start(1);
        waitFor([this] { return session_.isSettled(); });
        fmt::print("all panels filled\t{:.0f} ms\n", now());
    }

    // From the whole stream down to a few events, in time alone and then on both axes, panning at each stop.
    void tour(map::Colouring colouring) {
        session_.setColouring(colouring);
        for (const double up : {1.0, 1.6}) {
            move(session_.whole());
            while (session_.view().width() > 1000) {
                const Viewport view = session_.view();
                move(zoomed(view, view.from + 0.71 * view.width(), view.low + 0.4 * view.height(), 4, up));
                move(shifted(session_.view(), session_.view().width() / 3, 0));
            }
        }
        // And down to single blocks.
        const Viewport view = session_.view();
        move(zoomed(view, view.from, view.low, 1, view.height() / 16384));
    }

    // What costs most: the panels at a new cursor, while the whole map is drawn again for a filter.
    void ask() {
        rusage usage{};
        getrusage(RUSAGE_SELF, &usage);
        fmt::print("peak memory while zooming and panning\t{} MiB\n", usage.ru_maxrss / 1024);
        move(session_.whole());
        const double start = now();
        session_.setCursor(session_.whole().from + 0.83 * session_.whole().width());
        session_.setFilter({.size = {Bytes{64}, Bytes{127}}});
        waitFor([this] { return session_.isSettled(); });
        fmt::print("a new cursor and a filter, on the whole run\t{:.1f} s\n", (now() - start) / 1000);
        const double next = now();
        session_.setFilter({.function = "handler_3"});
        waitFor([this] { return session_.isSettled(); });
        fmt::print("then a filter by function\t{:.1f} s\n", (now() - next) / 1000);
    }

    void print() {
        const auto line = [](const char* name, std::vector<double> values) {
            std::sort(values.begin(), values.end());
            if (!values.empty())
                fmt::print("{}, median and worst\t{:.0f} ms, {:.0f} ms\n", name, values[values.size() / 2],
                           values.back());
        };
        line("pan or zoom painted", answers_);
        line("sharp, with rows of half a page or more", sharp_);
        line("sharp, with finer rows", exact_);
        fmt::print("longest stall of the UI thread\t{:.0f} ms\n",
                   *std::max_element(stalls_.begin(), stalls_.end()));
    }

private:
    double now() const { return static_cast<double>(clock_.nsecsElapsed()) / 1e6; }

    void noteLoading() {
        if (!session_.loading()) return;
        window_.repaint();
        if (session_.loading()->picture) return previews_.push_back(now());
        totalsShown_ = now();
    }

    void waitFor(const std::function<bool()>& condition) {
        while (!condition()) {
            QCoreApplication::processEvents(QEventLoop::WaitForMoreEvents);
            if (!session_.message().isEmpty()) throw std::runtime_error(session_.message().toStdString());
        }
    }

    void move(const Viewport& view) {
        const double start = now();
        session_.setView(view, Motion::Jump);
        QCoreApplication::sendPostedEvents(nullptr, QEvent::UpdateRequest);
        answers_.push_back(now() - start);
        waitFor([this] { return map_.sharpPicture() != nullptr; });
        const bool fine = 2 * map_.sharpPicture()->raster.rows[0].size() <= map::kMapPage;
        (fine ? exact_ : sharp_).push_back(now() - start);
    }

    QElapsedTimer clock_;
    Session session_;
    MainWindow window_{session_, ""};
    MapView& map_ = dynamic_cast<MapView&>(*window_.findChild<QWidget*>("map0"));
    QTimer heartbeat_;
    double lastBeat_ = 0;
    double totalsShown_ = 0;
    std::vector<double> previews_, answers_, sharp_, exact_, stalls_;
};

}  // namespace
}  // namespace heapscape::viewer

int main(int argc, char** argv) {
    if (argc < 2) return 2;
    qputenv("QT_QPA_PLATFORM", "offscreen");
    const QApplication application(argc, argv);
    heapscape::viewer::Driver driver(argv[1]);
    if (argc > 2 && std::string_view(argv[2]) == "--only-open") return 0;
    driver.tour(heapscape::map::Colouring::Fullness);
    driver.tour(heapscape::map::Colouring::Residency);
    driver.ask();
    driver.print();
}
