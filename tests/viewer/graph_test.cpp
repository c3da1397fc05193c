// `heapscape graph` and `heapscape view --screenshot`, run as a user runs them, with no display.
#include <gtest/gtest.h>

#include <QImage>
#include <QXmlStreamReader>

#include "tests/support/known_traces.h"
#include "tests/support/process.h"

namespace heapscape::testing {
namespace {

class Graph : public ::testing::Test {
protected:
    Graph() { writeStory(story_); }

    Outcome draw(const Words& arguments) {
        return heapscape(arguments, {.environment = {"DISPLAY=", "WAYLAND_DISPLAY=", "QT_QPA_PLATFORM="}});
    }
    QImage picture(const Words& arguments) {
        const Outcome outcome = draw(arguments + Words{"--force"});
        EXPECT_EQ(outcome.status, 0) << outcome.err;
        return QImage(png_.c_str());
    }
    void expectRefusal(const Words& arguments, const std::string& cause) {
        const Outcome outcome = draw(arguments);
        EXPECT_NE(outcome.status, 0);
        EXPECT_NE(outcome.err.find(cause), std::string::npos) << outcome.err;
        EXPECT_EQ(std::count(outcome.err.begin(), outcome.err.end(), '\n'), 1) << outcome.err;
    }

    Scratch scratch_;
    std::string story_ = scratch_ / "story.heapscape";
    std::string png_ = scratch_ / "out.png";
};

// mtrgraph's colours: red when nearly empty, blue at half, green when full.
QRgb naiveColour(uint64_t bytes, uint64_t bucket) {
    const int level = bytes == bucket ? 255 : static_cast<int>(1 + 254 * bytes / bucket);
    return qRgb(255 - level, level, level < 128 ? 2 * level : 2 * (255 - level));
}

TEST_F(Graph, EveryPixelMatchesANaivePainterAtSeveralZooms) {
    const std::string trace = scratch_ / "random.heapscape";
    const std::vector<KnownBlock> blocks = writeRandomHeap(trace, 4000, 6);
    // Within the largest block's pages nothing is folded, and every page has been used once it is born.
    const KnownBlock large =
        *std::max_element(blocks.begin(), blocks.end(), [](auto& a, auto& b) { return a.size < b.size; });
    ASSERT_GT(large.size, 100'000U);
    const uint64_t low = large.address / 4096 * 4096;
    struct Zoom {
        uint64_t from, stride, rows, bucket;
    };
    for (const Zoom zoom :
         {Zoom{0, 100, 12, 8192}, {1000, 90, 24, 4096}, {2000, 60, 64, 256}, {large.born - 9, 1, 64, 64}}) {
        const QImage image = picture({"graph", trace, "-o", png_, "--palette", "mtrgraph", "-l", "-x", "32",
                                      "-y", std::to_string(zoom.rows), "-e", std::to_string(zoom.from), "-E",
                                      std::to_string(zoom.from + 32 * zoom.stride), "-m", std::to_string(low),
                                      "-M", std::to_string(low + zoom.rows * zoom.bucket)});
        ASSERT_EQ(image.size(), QSize(32, static_cast<int>(zoom.rows)));
        for (uint64_t x = 0; x < 32; ++x) {
            for (uint64_t row = 0; row < zoom.rows; ++row) {
                const uint64_t instant = zoom.from + x * zoom.stride + zoom.stride / 2 + 1;
                const uint64_t begin = low + row * zoom.bucket;
                uint64_t bytes = 0;
                for (const KnownBlock& block : blocks)
                    bytes += block.liveAt(instant) ? block.bytesWithin(begin, begin + zoom.bucket) : 0;
                const QRgb pixel = image.pixel(static_cast<int>(x), static_cast<int>(zoom.rows - 1 - row));
                ASSERT_TRUE(bytes == 0 ? qIsGray(pixel) : pixel == naiveColour(bytes, zoom.bucket))
                    << zoom.bucket << ": " << x << ", " << row;
            }
        }
    }
}

TEST_F(Graph, SvgIsWellFormedAndKeepsTheTracesTextAsText) {
    ASSERT_EQ(draw({"graph", story_, story_, "-o", scratch_ / "out.svg", "--colour", "site"}).status, 0);
    QXmlStreamReader xml(QByteArray::fromStdString(readFile(scratch_ / "out.svg")));
    QString text;
    while (!xml.atEnd())
        text += xml.readNext() == QXmlStreamReader::Characters ? xml.text().toString() + "|" : "";
    EXPECT_FALSE(xml.hasError()) << xml.errorString().toStdString();
    for (const char* part : {"story<&> on example|", "address ↑", "arena 1 +1 MiB", "keep_session:3", "drain",
                             "arena 1", "holes"}) {
        EXPECT_GE(text.count(part), 2) << part;
    }
}

TEST_F(Graph, APageHoldsThePictureAndTheReport) {
    ASSERT_EQ(draw({"graph", story_, "-o", scratch_ / "page.html"}).status, 0);
    const QString page = QString::fromStdString(readFile(scratch_ / "page.html"));
    EXPECT_TRUE(page.contains(QString::fromStdString(heapscape({"report", story_}).out).toHtmlEscaped()));
    EXPECT_TRUE(page.contains("keep_session"));
    EXPECT_FALSE(page.contains("story<"));
    EXPECT_EQ(QImage::fromData(QByteArray::fromBase64(page.section("base64,", 1).section('"', 0, 0).toUtf8()))
                  .size(),
              QSize(1280, 1024));
}

TEST_F(Graph, EmptyAndOneEventTracesCanBeDrawnAndViewed) {
    for (const uint64_t events : {0, 1}) {
        const std::string trace = scratch_ / ("tiny" + std::to_string(events));
        writeRandomHeap(trace, events, 1);
        EXPECT_EQ(picture({"graph", trace, "-o", png_}).size(), QSize(1280, 1024));
        EXPECT_EQ(picture({"view", trace, "--screenshot", png_, "-x", "1280", "-y", "720"}).size(),
                  QSize(1280, 720));
    }
}

TEST_F(Graph, OtherToolsLogsAreDrawnDirectlyAndStandInAddressesAreOwnedUpTo) {
    const auto svgOf = [&](const std::string& sample) {
        const Outcome outcome = draw(
            {"graph", sourcePath("tests/import/samples/" + sample), "-o", scratch_ / "out.svg", "--force"});
        EXPECT_EQ(outcome.status, 0) << outcome.err;
        return QString::fromStdString(readFile(scratch_ / "out.svg"));
    };
    const QString real = svgOf("basic.mtrace");
    EXPECT_TRUE(real.contains("195 KiB"));
    EXPECT_FALSE(real.contains("replay"));
    EXPECT_TRUE(svgOf("basic.heaptrack").contains("replay the trace first"));
}

TEST_F(Graph, MistakesGetOneLineAndHarmNothing) {
    writeFile(png_, "precious");
    const std::string fresh = scratch_ / "fresh.png";
    expectRefusal({"graph", story_, "-o", png_}, "--force");
    expectRefusal({"view", story_, "--screenshot", png_}, "--force");
    expectRefusal({"view", story_, "--screenshot", story_, "--force"}, "the trace itself");
    expectRefusal({"graph", story_, "-o", scratch_ / "no/folder.png"}, "no/folder.png");
    expectRefusal({"graph", png_, "-o", fresh}, "out.png");
    expectRefusal({"view", png_, "--screenshot", fresh}, "out.png");
    expectRefusal({"graph", story_, "-o", scratch_ / "out.gif"}, ".png, .svg or .html");
    expectRefusal({"graph", story_, "-o", fresh, "-x", "0"}, "pixels");
    expectRefusal({"graph", story_, "-o", fresh, "-e", "50", "-E", "50"}, "no event");
    expectRefusal({"graph", story_, "-o", fresh, "-M", "0x10"}, "no block");
    expectRefusal({"view", story_}, "no display");
    EXPECT_EQ(readFile(png_), "precious");
    EXPECT_FALSE(std::filesystem::exists(fresh));
}

TEST_F(Graph, ABuildWithoutTheViewerSaysWhatIsMissing) {
    std::filesystem::copy_file(buildPath("bin/heapscape"), scratch_ / "heapscape");
    const Outcome outcome = run({scratch_ / "heapscape", "graph", story_, "-o", png_});
    EXPECT_EQ(outcome.status, 1);
    EXPECT_NE(outcome.err.find("Qt 6"), std::string::npos) << outcome.err;
}

}  // namespace
}  // namespace heapscape::testing
