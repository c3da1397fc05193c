// Real troubles in Python programs, and the places where their lines must appear.
#include <csignal>

#include "tests/runtimes/runtimes.h"
#include "tests/support/python_copy.h"

namespace heapscape::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class PythonFindings : public OnRuntime {
protected:
    void SetUp() override {
        if (GetParam().name.ends_with('t'))
            GTEST_SKIP() << "a build without the GIL keeps all objects in its own heap";
        OnRuntime::SetUp();
    }
    nlohmann::json expectFirstFinding(const std::string& cause, const std::string& function,
                                      const std::string& file, uint32_t line) {
        const nlohmann::json whole = report();
        SCOPED_TRACE(whole["explanation"].dump(1));
        const nlohmann::json first = whole["findings"].empty() ? nlohmann::json() : whole["findings"][0];
        EXPECT_EQ(first.value("cause", ""), cause);
        EXPECT_THAT(first["function"].dump(), ::testing::EndsWith(function + '"'));
        EXPECT_EQ(first["file"], file);
        EXPECT_EQ(first["line"], line);
        return first;
    }
};
HEAPSCAPE_ON_RUNTIMES(PythonFindings, "python", "python3");

const std::string kSurvivors = R"py(
import os, threading, time
audit = []
def parse(n):
    return b"x" * (600 + n % 50)
def remember(n):
    audit.append(b"y" * (600 + n % 50))
def serve():
    batch = []
    for n in range(30000):
        batch.append(parse(n))
        if n % 12 == 0: remember(n)
    time.sleep(0.1)
threads = [threading.Thread(target=serve) for _ in range(4)]
for thread in threads: thread.start()
for thread in threads: thread.join()
for _ in range(30):
    for n in range(1000): parse(n)
    time.sleep(0.02)
os._exit(0)
)py";

TEST_P(PythonFindings, NameTheSurvivorsThatPinPages) {
    const std::string script = source("pins.py", kSurvivors);
    record({GetParam().program, script});
    expectFirstFinding("pinned-holes", "remember", script, lineWith(kSurvivors, "audit.append"));
}

TEST_P(PythonFindings, NameTheLineThatFillsPythonsOwnArenas) {
    const std::string text = R"py(
import functools, os, time
class Client:
    def __init__(self, job):
        self.files = [(f"path/{job}/{n}", n * 1000) for n in range(40)]
    @functools.lru_cache(maxsize=None)
    def count(self):
        return len(self.files)
for job in range(12000):
    Client(job).count()
    if job % 12 == 0: time.sleep(0.001)
os._exit(0)
)py";
    const std::string script = source("cache.py", text);
    record({GetParam().program, script});
    const nlohmann::json first =
        expectFirstFinding("unseen-allocator", "", script, lineWith(text, "self.files ="));
    EXPECT_THAT(first["remedy"].dump(), HasSubstr("PYTHONMALLOC=malloc"));
}

using PythonLines = PythonFindings;
INSTANTIATE_TEST_SUITE_P(On, PythonLines, ::testing::Values(runtimesOf("python", "python3").front()));

TEST_P(PythonLines, AppearWhereverNativeOnesDo) {
    const std::string text = R"py(
import json, os, sys
kept = []
def load_profile(n):
    kept.append(json.loads('"%s"' % ("p" * 2000)))
def main():
    for n in range(int(sys.argv[1])): load_profile(n)
main()
os._exit(0)
)py";
    const std::string script = source("profiles.py", text);
    const std::string before = scratch / "before";
    record({GetParam().program, script, "100"});
    std::filesystem::rename(trace, before);
    record({GetParam().program, script, "9000"}, {"--stacks", "all"});
    const std::string line = std::to_string(lineWith(text, "kept.append"));

    EXPECT_THAT(output({"report", trace}), HasSubstr("load_profile (profiles.py:" + line + ")"));
    EXPECT_THAT(output({"sql", trace,
                        "SELECT DISTINCT file || ':' || line FROM stacks WHERE function = "
                        "'load_profile' AND module = '[python]'"}),
                HasSubstr(script + ":" + line));
    EXPECT_THAT(output({"diff", before, trace}), HasSubstr("load_profile"));
    EXPECT_THAT(output({"diff", trace, "--allocator", "glibc", "--isolate", "load_profile", "--rounds", "2"}),
                HasSubstr("load_profile"));
    const Words folded = {"export", trace, "--format", "folded", "-o", "-"};
    EXPECT_THAT(output(folded), HasSubstr("<module>;main;load_profile;loads;JSONDecoder.decode;"));
    EXPECT_THAT(output(folded + Words{"--interpreter-frames"}),
                AllOf(HasSubstr("_PyEval_EvalFrameDefault;<module>;main;load_profile;")));
    output({"export", trace, "--format", "pprof", "-o", scratch / "p.pb.gz"});
    if (!isInstalled("go")) GTEST_SKIP() << "go is not installed";
    EXPECT_THAT(run({"go", "tool", "pprof", "-top", "-lines", "-cum", scratch / "p.pb.gz"}).out,
                AllOf(HasSubstr("load_profile " + script + ":" + line), Not(HasSubstr("_PyEval"))));
}

// One leak goes through pandas and NumPy, and the work around it is far larger.
TEST_P(PythonLines, NameTheLeakOfAGunicornAndPandasService) {
    if (!isInstalled("gunicorn") || run({GetParam().program, "-c", "import pandas"}).status != 0)
        GTEST_SKIP() << "gunicorn or python3-pandas is not installed";
    const std::string text = R"py(
import numpy, pandas
history = []
def load_orders():
    return pandas.DataFrame({"shop": numpy.arange(20000) % 50, "total": numpy.arange(20000.0)})
def remember(orders):
    history.append(orders.head(12000).copy())
def application(environment, start_response):
    orders = load_orders()
    remember(orders)
    start_response("200 OK", [])
    return [str(orders.groupby("shop").total.sum().max()).encode()]
)py";
    const std::string script = source("shop.py", text);
    const std::string socket = scratch / "socket";
    Process server(recordCommand({GetParam().program, "/usr/bin/gunicorn", "--bind", "unix:" + socket,
                                  "--pid", scratch / "pid", "--workers", "2", "--preload", "shop"}),
                   {.directory = scratch.path()});
    ASSERT_TRUE(eventually([&] { return std::filesystem::exists(socket); }));
    const Outcome client = run({GetParam().program, "-c", R"py(
import socket, sys, time
for _ in range(800):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(sys.argv[1])
        connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert b"200 OK" in connection.makefile("rb").read()
)py",
                                socket});
    ASSERT_EQ(client.status, 0) << client.err;
    kill(std::stoi(readFile(scratch / "pid")), SIGTERM);
    ASSERT_EQ(server.wait().status, 0);
    const nlohmann::json first =
        expectFirstFinding("live-growth", "remember", script, lineWith(text, "history.append"));
    EXPECT_THAT(first["explanation"].dump(), HasSubstr("(pandas)"));
}

TEST_P(PythonLines, GiveWayToNativeOnesAndANoteInAnUnknownVersion) {
    const std::string copy = scratch / "python3.99";
    copyPythonAsUnknownVersion(GetParam().program, copy);
    record({copy, "-S", "-c", "b'x' * int(3000000)"}, {"--stacks", "all"});
    const auto stacks = stacksOfSizes(3'000'000, 3'000'100);
    ASSERT_EQ(stacks.size(), 1);
    EXPECT_EQ(stacks.begin()->second.functions("[python]"), "");
    EXPECT_THAT(stacks.begin()->second.functions(), HasSubstr("_PyEval_EvalFrameDefault"));
    EXPECT_THAT(report()["warnings"].dump(),
                HasSubstr("no Python frames: the interpreter's version is 3.99"));
}

}  // namespace
}  // namespace heapscape::testing
