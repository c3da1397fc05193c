// What Python frames add to a recording, and recording every stack beside memray. The recording without them
// is of a copy of the interpreter that claims a version which Heapscape does not know.

#include <fmt/format.h>

#include <map>

#include "formats/languages.h"
#include "formats/store/trace_reader.h"
#include "tests/bench/recorded.h"
#include "tests/support/python_copy.h"

namespace heapscape::bench {
namespace {

using namespace testing;

struct PythonProgram {
    std::string name;
    std::string allocator;  // for PYTHONMALLOC
    std::string text;
};

// A web framework has about 30 frames below a handler.
const std::string kDeepHandler = R"py(
import json
def handle(n):
    rows = [{"id": i, "name": "n%d" % i * (n % 9), "tags": [i, i / 3]} for i in range(40)]
    return len(json.loads(json.dumps(rows)))
for layer in range(30):
    exec(compile("def layer%d(n, inner=handle): return inner(n)\nhandle = layer%d" % (layer, layer),
                 "/srv/venv/lib/python3/site-packages/framework/layer%d.py" % layer, "exec"))
print(sum(handle(n) for n in range(12000)))
)py";

const PythonProgram kPythonPrograms[] = {
    {"handler", "pymalloc", kDeepHandler},
    {"handler-malloc", "malloc", kDeepHandler},
    {"pandas", "pymalloc", R"py(
import numpy, pandas
total = 0
for n in range(400):
    orders = pandas.DataFrame({"shop": numpy.arange(5000) % 50, "total": numpy.arange(5000.0)})
    total += orders[orders.total > n].groupby("shop").total.sum().max()
print(total)
)py"},
};

void measurePythonFrames(const Settings& settings) {
    const Scratch scratch;
    const std::string trace = scratch / "t.heapscape";
    const std::string script = scratch / "program.py";
    // Two copies, so that both lie on the same file system.
    const std::string known = scratch / "python3.known";
    const std::string unknown = scratch / "python3.unknown";
    std::filesystem::copy_file("/usr/bin/python3", known);
    copyPythonAsUnknownVersion("/usr/bin/python3", unknown);
    std::vector<Words> rows{{"program", "million events", "default", "without Python frames", "they add",
                             "to the CPU time", "--stacks all", "memray run --native"}};
    for (const PythonProgram& program : kPythonPrograms) {
        if (!settings.wants(program.name)) continue;
        writeFile(script, program.text);
        const RunOptions options{.environment = {"PYTHONMALLOC=" + program.allocator, "PYTHONHASHSEED=0",
                                                 "OPENBLAS_NUM_THREADS=1",
                                                 "PYTHONPATH=" + buildPath("tools/memray")}};
        uint64_t events = 0;
        const auto record = [&](const std::string& python, const Words& flags) {
            const Outcome outcome = mustRun(recordTo(trace, flags) + Words{python, script}, options);
            events = losslessStream(trace).events();
            if (hasPythonFrames(TraceReader(trace).stacks()) != (python == known))
                throw std::runtime_error("Python frames are not where they should be");
            return outcome;
        };
        std::map<std::string, std::vector<double>> ratios;
        for (int round = 0; round < settings.rounds; ++round) {
            const double plain = mustRun({known, script}, options).seconds;
            const bool isFirst = round % 2 == 0;
            Outcome with = record(isFirst ? known : unknown, {});
            Outcome without = record(isFirst ? unknown : known, {});
            if (!isFirst) std::swap(with, without);
            ratios["with"].push_back(with.seconds / plain);
            ratios["without"].push_back(without.seconds / plain);
            ratios["added"].push_back(with.seconds / without.seconds);
            ratios["cpu"].push_back(with.cpuSeconds / without.cpuSeconds);
            ratios["all"].push_back(record(known, {"--stacks", "all"}).seconds / plain);
            const Words memray = {known, "-m", "memray",         "run", "--native", "-q",
                                  "-f",  "-o", scratch / "peer", script};
            ratios["peer"].push_back(mustRun(memray, options).seconds / plain);
        }
        const auto times = [&](const char* key) { return fmt::format("{:.2f}x", median(ratios[key])); };
        const auto share = [&](const char* key) {
            return fmt::format("{:+.1f}%", 100 * (median(ratios[key]) - 1));
        };
        rows.push_back({program.name, fmt::format("{:.2f}", static_cast<double>(events) / 1e6), times("with"),
                        times("without"), share("added"), share("cpu"), times("all"), times("peer")});
    }
    printTable(rows);
}

const Benchmark kPythonFrames("python", "what Python frames add to recording, and every stack beside memray",
                              measurePythonFrames);

}  // namespace
}  // namespace heapscape::bench
