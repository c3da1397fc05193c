// heapscape-viewer: the part of `heapscape view` and `heapscape graph` that needs Qt. Those two check the
// command line and hand over its values as NAME=VALUE words, which are no interface for users.
#include <sys/eventfd.h>
#include <unistd.h>

#include <QApplication>
#include <QElapsedTimer>
#include <QIcon>
#include <QSettings>
#include <QSocketNotifier>
#include <csignal>

#include "formats/error.h"
#include "formats/text.h"
#include "viewer/paint/output.h"
#include "viewer/paint/web_page.h"
#include "viewer/ui/main_window.h"

namespace heapscape::viewer {
namespace {

void say(const std::string& message) {
    std::fprintf(stderr, "heapscape: %s\n", printable(message).c_str());
}

class Arguments {
public:
    explicit Arguments(std::span<char*> words) {
        for (const std::string word : words) {
            const size_t equals = word.find('=');
            if (equals == std::string::npos)
                throw Error("run `heapscape view` or `heapscape graph`, which start this program");
            values_[word.substr(0, equals)].push_back(word.substr(equals + 1));
        }
    }

    std::vector<std::string> all(const std::string& name) const {
        return values_.contains(name) ? values_.at(name) : std::vector<std::string>();
    }
    std::string text(const std::string& name) const {
        return values_.contains(name) ? values_.at(name).back() : "";
    }
    bool has(const std::string& name) const { return !text(name).empty(); }
    std::optional<uint64_t> number(const std::string& name) const { return parseCount(text(name)); }

    QSize size() const {
        return {static_cast<int>(number("width").value_or(0)),
                static_cast<int>(number("height").value_or(0))};
    }
    std::optional<map::Across> across() const {
        if (!has("across")) return std::nullopt;
        return text("across") == "time" ? map::Across::Time : map::Across::Events;
    }
    Overwrite overwrite() const { return has("force") ? Overwrite::Yes : Overwrite::No; }

    map::Colouring colouring() const {
        const auto name = std::find(map::kColouringNames.begin(), map::kColouringNames.end(), text("colour"));
        return static_cast<map::Colouring>((name - map::kColouringNames.begin()) %
                                           std::ssize(map::kColouringNames));
    }

    Theme theme(const std::string& otherwise) const {
        return Theme::make((has("theme") ? text("theme") : otherwise) != "light",
                           text("palette") == "mtrgraph" ? Palette::Mtrgraph : Palette::Default);
    }

    // The choice of a process is for the first trace: a pid means nothing in the second.
    std::vector<TraceSource> sources() const {
        std::vector<TraceSource> sources;
        for (const std::string& path : all("file"))
            sources.push_back({.path = path,
                               .skipFrames = all("skip-frame"),
                               .interpreterFrames = InterpreterFrames{has("interpreter-frames")}});
        if (sources.empty()) return sources;
        sources.front().choice = {.image = number("image"), .pool = text("pool")};
        if (has("pid")) sources.front().choice.pid = static_cast<int64_t>(number("pid").value_or(0));
        return sources;
    }

private:
    std::map<std::string, std::vector<std::string>> values_;
};

QString heapscapePath() {
    return QCoreApplication::applicationDirPath() + "/heapscape";
}

analysis::Progress::Listener progressLine() {
    if (isatty(STDERR_FILENO) == 0) return {};
    QElapsedTimer quiet;
    quiet.start();
    return [quiet](std::string_view task, double fraction) mutable {
        if (!quiet.hasExpired(300)) return;
        quiet.start();
        const char* format = fraction > 0 ? "\33[K%s: %.0f%%\r" : "\33[K%s\r";
        std::fprintf(stderr, format, std::string(task).c_str(), 100 * fraction);
    };
}

Viewport rangeOf(const map::HeapMap& map, const Arguments& arguments) {
    const map::Across across = arguments.across().value_or(map.usualAcross());
    const std::string path = map.heap().reader().path();
    if (across == map::Across::Time && !map.time().hasClock())
        throw Error(path, "it has no clock", "leave out --across time");
    const auto position = [&](const std::string& name) {
        // As with mtrgraph, an event number beyond the end means the end.
        const auto event = arguments.number(name);
        const Instant at =
            event ? map.heap().atEvent(EventNumber{*event}) : map.heap().resolve(arguments.text(name));
        return positionOf(at, across);
    };
    const auto offset = [&](const std::string& name) {
        return static_cast<double>(map.addresses().offsetOf(Address{*arguments.number(name)}));
    };
    Viewport view = map.whole(across);
    if (arguments.has("from")) view.from = position("from");
    if (arguments.has("to")) view.to = position("to");
    if (arguments.has("min-address")) view.low = offset("min-address");
    if (arguments.has("max-address")) view.high = offset("max-address");
    if (view.width() <= 0)
        throw Error(path, "no event lies between --from and --to",
                    "it has " + formatCount(map.heap().summary().events()) + ", so widen the range");
    if (view.height() <= 0)
        throw Error(path, "no block lies between those addresses",
                    "draw it without -m and -M to see where they are");
    return view;
}

int graph(const Arguments& arguments) {
    const analysis::Progress progress(progressLine());
    std::vector<std::unique_ptr<map::HeapMap>> maps;
    std::vector<FigureSubject> subjects;
    const std::vector<TraceSource> sources = arguments.sources();
    for (const TraceSource& source : sources) {
        const auto reader =
            analysis::openTrace(source.path, progress, ReadLock::Hold, source.interpreterFrames);
        const StreamId stream = analysis::chooseStream(*reader, source.choice, progress);
        const auto& map =
            maps.emplace_back(std::make_unique<map::HeapMap>(reader, stream, progress, source.skipFrames));
        subjects.push_back({map.get(), rangeOf(*map, arguments)});
        if (reader->streams().size() > 1)
            say("drawing " + analysis::describeStream(*reader, stream) + "; --pid chooses another process");
        for (const std::string& warning : map->heap().warnings()) say(warning);
    }
    if (subjects.empty()) throw Error("there is no trace to draw");
    const Theme theme = arguments.theme("dark");
    const Figure figure(
        subjects, {arguments.size(), theme, arguments.colouring(), arguments.has("no-legend")}, progress);
    if (isatty(STDERR_FILENO) != 0) std::fputs("\33[K", stderr);

    const std::string format = arguments.text("format");
    OutputFile output(arguments.text("output"), arguments.overwrite());
    publish(output, format == "html"  ? webPage(subjects, figure, theme, nullptr, progress)
                    : format == "svg" ? figure.svg()
                                      : pngOf(figure.image()));
    return 0;
}

// Ctrl+C closes the window as its button does, so the layout is kept and the replays' files are removed.
void closeOnSignals(QWidget& window) {
    static const int kWakeUp = eventfd(0, EFD_CLOEXEC);
    if (kWakeUp < 0) return;
    auto* notifier = new QSocketNotifier(kWakeUp, QSocketNotifier::Read, &window);
    QObject::connect(notifier, &QSocketNotifier::activated, &window, [notifier, &window] {
        notifier->setEnabled(false);
        window.close();
        QCoreApplication::exit();
    });
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
        struct sigaction action {};
        if (sigaction(number, nullptr, &action) != 0 || action.sa_handler == SIG_IGN) continue;
        action.sa_handler = [](int) { eventfd_write(kWakeUp, 1); };
        action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
        sigaction(number, &action, nullptr);
    }
}

int view(const Arguments& arguments) {
    // A screenshot looks the same whoever takes it, and leaves the user's settings alone.
    std::optional<QSettings> settings;
    if (!arguments.has("output")) settings.emplace("heapscape", "viewer");
    Session session;
    session.setTheme(arguments.theme(settings ? settings->value("theme").toString().toStdString() : "dark"));
    session.setColouring(arguments.colouring());
    if (arguments.has("file")) session.open(arguments.sources(), arguments.text("at"), arguments.across());
    MainWindow window(session, heapscapePath(), settings ? &*settings : nullptr);
    if (!settings) window.resize(MainWindow::kUsualSize);
    if (!arguments.size().isEmpty()) window.resize(arguments.size());
    if (settings) {
        closeOnSignals(window);
        window.show();
        return QApplication::exec();
    }
    window.move(100, 100);  // from under the pointer, which lights up a button even with no display
    window.show();

    // The verdict's sentences may resize the map, which then draws again; and the progress bar must go.
    const QWidget& progress = *window.findChild<QWidget*>("progress");
    for (int calm = 0; calm < 2;) {
        QCoreApplication::processEvents(QEventLoop::WaitForMoreEvents);
        calm = session.isSettled() && !progress.isVisible() ? calm + 1 : 0;
    }
    if (!session.message().isEmpty()) throw Error(session.message().toStdString());
    OutputFile output(arguments.text("output"), arguments.overwrite());
    publish(output, pngOf(window.grab().toImage()));
    return 0;
}

// Qt's warnings are about the desktop, not the user's task. It aborts when it cannot reach the display.
void onQtMessage(QtMsgType type, const QMessageLogContext&, const QString& text) {
    if (type != QtFatalMsg) return;
    say(text.contains("platform plugin")
            ? "the display cannot be opened; check DISPLAY, or use --screenshot or `heapscape graph`"
            : text.toStdString());
    _exit(1);
}

int run(int argc, char** argv) {
    const Arguments arguments(std::span(argv, static_cast<size_t>(argc)).subspan(1));
    if (arguments.has("output")) qputenv("QT_QPA_PLATFORM", "offscreen");
    qInstallMessageHandler(onQtMessage);
    int ownArguments = 1;
    const QApplication application(ownArguments, argv);
    QApplication::setDesktopFileName("heapscape");
    QApplication::setWindowIcon(QIcon::fromTheme("heapscape"));
    return arguments.text("command") == "graph" ? graph(arguments) : view(arguments);
}

}  // namespace
}  // namespace heapscape::viewer

int main(int argc, char** argv) {
    try {
        return heapscape::viewer::run(argc, argv);
    } catch (const std::bad_alloc&) {
        heapscape::viewer::say("out of memory; raise the limit, or use a machine with more");
    } catch (const std::exception& error) {
        heapscape::viewer::say(error.what());
    }
    return 1;
}
