// The web page in a real browser. Chromium is large, so `./dev test-browser` alone runs this.
#include <gmock/gmock.h>
#include <unistd.h>

#include "tests/viewer/service.h"

namespace heapscape::viewer {
namespace {

// The page allows no script, so another page frames it, and writes down what the browser made of it.
constexpr const char* kInspector = R"html(<!DOCTYPE html><pre id="found"></pre>
<iframe src="page.html" width="700" onload="
  const page = this.contentDocument, texts = selector => [...page.querySelectorAll(selector)].map(each => each.innerText);
  found.textContent = [
    'picture ' + page.images[0].naturalWidth,
    'overflow ' + (page.documentElement.scrollWidth - page.documentElement.clientWidth),
    'fetched ' + this.contentWindow.performance.getEntriesByType('resource').length,
    'foreign ' + page.querySelectorAll('script, link, a, b, [src]:not([src^=data])').length,
    'background ' + getComputedStyle(page.body).backgroundColor,
    ...texts('h1, h2, h3, tr')].join('\n')"></iframe>)html";

TEST(Browser, DISABLED_ThePageOfTwoTracesIsWholeAndKeepsTextAsText) {
    const LeakyService service;
    const testing::Scratch scratch;
    testing::writeStory(scratch / "story.heapscape");
    ASSERT_EQ(
        testing::heapscape({"graph", service.path, scratch / "story.heapscape", "-o", scratch / "page.html"})
            .status,
        0);
    testing::writeFile(scratch / "inspector.html", kInspector);
    testing::Words command = {"chromium",
                              "--headless",
                              "--disable-gpu",
                              "--disable-quic",
                              "--no-first-run",
                              "--disable-background-networking",
                              "--disable-component-update",
                              "--disable-sync",
                              "--host-resolver-rules=MAP * ~NOTFOUND",
                              "--allow-file-access-from-files",
                              "--user-data-dir=" + scratch / "profile",
                              "--dump-dom",
                              "file://" + scratch / "inspector.html"};
    if (geteuid() == 0) command.emplace_back("--no-sandbox");
    const testing::Outcome outcome = testing::run(command);
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    const std::string found = outcome.out.substr(0, outcome.out.find("</pre>"));
    for (const char* line : {"picture 1280\n", "overflow 0\n", "fetched 0\n", "foreign 0\n",
                             "background rgb(23, 27, 35)\n", "B: story&lt;&amp;&gt; on example\n", "B wins\n",
                             "\nComparison\n", "Live data keeps growing: 64.0 MiB", "\t64.0 MiB\t2,048\n",
                             "keep_session (story.heapscape.c:3)\t3.94 MiB\t64.0 KiB"})
        EXPECT_THAT(found, ::testing::HasSubstr(line));
}

}  // namespace
}  // namespace heapscape::viewer
