#include "viewer/ui/saving.h"

#include <QFile>

#include "formats/error.h"
#include "viewer/paint/output.h"
#include "viewer/paint/web_page.h"
#include "viewer/ui/bars.h"

namespace heapscape::viewer {
namespace {

constexpr QSize kPictureSize{1280, 900};

}  // namespace

bool Saver::canSave(What what) const {
    return what == What::Replay ? replays_.shownRow().has_value() : !session_.traces().empty();
}

void Saver::save(What what, const QString& path, std::function<void()> done) {
    if (!canSave(what)) return;
    std::optional<analysis::Comparison> contest;
    if (replays_.shownRow()) contest = *replays_.contest();
    const FigureStyle style{kPictureSize, session_.theme(), session_.colouring()};
    std::vector<FigureSubject> subjects;
    for (size_t trace = 0; trace < session_.traces().size(); ++trace) {
        FigureSubject subject{session_.traces()[trace].map.get(), session_.view()};
        // The page's findings and tables are of the whole heap, so its picture is too.
        if (what == What::Picture && session_.filter() != analysis::BlockFilter{}) {
            subject.filter = session_.filterFor(trace);
            subject.filterAt = session_.instant(trace);
            subject.filterWords = "Lit: " + filterWords(session_).join(" · ");
        }
        subjects.push_back(subject);
    }
    lane_.start([what, file = QFile::encodeName(path).toStdString(), done = std::move(done), contest, style,
                 traces = session_.traces(), subjects](Job& job) {
        for (const Trace& trace : traces) {
            if (std::error_code ignored; std::filesystem::equivalent(trace.source.path, file, ignored))
                throw Error(file, "that is a trace which is open", "choose another name");
        }
        OutputFile output(file, Overwrite::Yes);
        if (what == What::Replay) {
            std::error_code error;
            std::filesystem::copy_file(traces.back().source.path, output.draft(),
                                       std::filesystem::copy_options::overwrite_existing, error);
            if (error) throw Error(file, error.message(), "write it somewhere else");
            output.publish();
        } else {
            const Figure figure(subjects, style, job.progress());
            publish(output, what == What::Page       ? webPage(subjects, figure, style.theme,
                                                         contest ? &*contest : nullptr, job.progress())
                            : file.ends_with(".svg") ? figure.svg()
                                                     : pngOf(figure.image()));
        }
        job.deliver(done);
    });
}

}  // namespace heapscape::viewer
