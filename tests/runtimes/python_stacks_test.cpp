// Python's own traceback is the oracle: spot() asks for a block of a size of its own, and on the same line
// prints that size with the stack as Python sees it.
#include "formats/text.h"
#include "tests/runtimes/runtimes.h"

namespace heapscape::testing {
namespace {

using ::testing::ContainsRegex;

constexpr uint64_t kFirstSpot = 3'000'001;
constexpr uint64_t kLastSpot = 3'100'000;

const std::string kPrelude = R"py(
import ctypes, itertools, os, sys, traceback
free_of_gil, holding_gil = ctypes.CDLL(None), ctypes.PyDLL(None)
for libc in free_of_gil, holding_gil:
    libc.malloc.restype = ctypes.c_void_p
    libc.free.argtypes = [ctypes.c_void_p]
sizes = itertools.count(3000001)
def tell(size, block, frames):
    free_of_gil.free(block)
    rows = ["%s|%s|%d" % (frame.f_code.co_name, frame.f_code.co_filename, line or 0) for frame, line in frames]
    os.write(1, os.fsencode("%d\t%s\n" % (size, "\t".join(rows))))
def spot(libc=free_of_gil, size=None):
    size = size or next(sizes)
    tell(size, libc.malloc(size), list(traceback.walk_stack(sys._getframe())))
)py";

class PythonStacks : public OnRuntime {
protected:
    Words command(const std::string& script) {
        return {GetParam().program, "-S", source("script.py", kPrelude + script)};
    }
    std::string run(const std::string& script) { return record(command(script), {"--stacks", "all"}); }

    // "name|file|line", where a name has lost the class or function that it stands in.
    static Words pythonLinesOf(const TakenStack& stack) {
        Words lines;
        for (const auto& [line, module] : stack.places) {
            if (module != "[python]") continue;
            lines.push_back(line.function.substr(line.function.rfind('.') + 1) + "|" + line.file + "|" +
                            std::to_string(line.line));
        }
        return lines;
    }

    void expectAsPrinted(const std::string& printed, size_t leastSpots) {
        const auto stacks = stacksOfSizes(kFirstSpot, kLastSpot);
        const Words rows = split(printed, '\n');
        EXPECT_GE(rows.size(), leastSpots);
        for (const std::string& row : rows) {
            const Words fields = split(row, '\t');
            const auto found = stacks.find(std::stoull(fields.at(0)));
            ASSERT_NE(found, stacks.end()) << row;
            ASSERT_EQ(pythonLinesOf(found->second), Words(fields.begin() + 1, fields.end()));
            ASSERT_FALSE(found->second.isCutShort) << found->second.functions();
            // Frames for which no call of the interpreter's loop was found would be outermost.
            ASSERT_NE(found->second.places.back().module, "[python]") << found->second.functions();
        }
    }
    void expectAgreement(const std::string& script, size_t leastSpots) {
        expectAsPrinted(run(script), leastSpots);
    }
};
HEAPSCAPE_ON_RUNTIMES(PythonStacks, "python", "python3");

TEST_P(PythonStacks, AgreeInEveryKindOfFunction) {
    expectAgreement(R"py(
import asyncio, functools
spot()
spot(holding_gil)
class Shop:
    spot()
    def __init__(self): spot()
    @property
    def stock(self):
        return [spot()
                for _ in range(2)]
    def __getitem__(self, key): return (lambda: spot())()
    def __del__(self): spot()
for _ in range(100):  # until the interpreter has specialised these calls
    Shop().stock, Shop()[1]
def numbers():
    try:
        yield spot()
    except KeyError:
        yield spot()
def relayed():
    yield from numbers()
list(relayed())
thrown = numbers()
next(thrown), thrown.throw(KeyError())
async def leaf():
    await asyncio.sleep(0)
    spot()
async def branch():
    await asyncio.gather(leaf(), leaf())
    await leaf()
asyncio.run(branch())
@functools.lru_cache(None)
def größe(n):
    return größe(n - 1) if n else spot()
größe(20)
for name in "café.py", "日本.py", "🐍.py", os.fsdecode(b"\xff.py"):
    exec(compile("\n" * 70000 + "spot()", name, "exec"))
)py",
                    600);
}

TEST_P(PythonStacks, AgreeThroughoutTheStandardLibrary) {
    expectAgreement(R"py(
calls = itertools.count()
sys.setprofile(lambda frame, event, argument: event == "c_call" and next(calls) % 23 == 0 and spot())
import argparse, difflib, pprint, re
argparse.ArgumentParser().format_help()
list(difflib.ndiff(pprint.pformat(sorted(vars(re))).split(), dir(argparse)))
sys.setprofile(None)
)py",
                    200);
}

TEST_P(PythonStacks, AgreeInThreadsAndForkedWorkers) {
    expectAgreement(R"py(
import threading
def work(depth, first):
    if depth: return work(depth - 1, first)
    for i in range(30): spot(holding_gil if i % 2 else free_of_gil, first + i)
for wave in range(3):
    threads = [threading.Thread(target=work, args=(n, 3001000 + wave * 1000 + n * 100)) for n in range(5)]
    for thread in threads: thread.start()
    for thread in threads: thread.join()
def fork(generation):
    if os.fork() == 0:
        work(2, 3010000 + generation * 100)
        if generation < 2: fork(generation + 1)
        os._exit(0)
    os.wait()
fork(0)
)py",
                    540);
}

// Each turn's code takes the addresses of the last one's.
TEST_P(PythonStacks, AgreeOnCodeThatIsFreed) {
    expectAgreement(R"py(
for i in range(300):
    exec(compile("%sdef f%03d(): spot()\nf%03d()" % ("\n" * (i % 2), i, i), "made%03d" % (i // 3), "exec"), {"spot": spot})
)py",
                    300);
}

// The same, after each has been on many stacks.
TEST_P(PythonStacks, AgreeOnLongRunningCodeThatIsFreed) {
    expectAgreement(R"py(
for i in range(20):
    exec(compile("for _ in range(10): spot()", "made%03d" % i, "exec"), {"spot": spot})
)py",
                    200);
}

TEST_P(PythonStacks, AgreeInAProcessThatIsAttachedTo) {
    Process program(command(R"py(
import threading, time
def serve(first):
    while not os.path.exists(sys.argv[1]): time.sleep(0.01), free_of_gil.free(free_of_gil.malloc(1))
    for i in range(20): spot(holding_gil if i % 2 else free_of_gil, first + i)
thread = threading.Thread(target=serve, args=(3001000,))
thread.start()
open(sys.argv[1] + ".ready", "w").close()
serve(3002000)
thread.join()
if os.fork() == 0: serve(3003000), os._exit(0)
os.wait()
)py") + Words{scratch / "go"});
    ASSERT_TRUE(eventually([&] { return std::filesystem::exists(scratch / "go.ready"); }));
    Process recorder({buildPath("bin/heapscape"), "record", "-o", trace, "--stacks", "all", "--max-wait",
                      "10s", "--attach", std::to_string(program.pid())});
    ASSERT_TRUE(eventually([&] {
        return heapscape({"sql", trace, "SELECT function FROM stacks WHERE module = '[python]'"})
                   .out.find("serve") != std::string::npos;
    }));
    writeFile(scratch / "go", "");
    const Outcome ran = program.wait();
    EXPECT_EQ(ran.status, 0) << ran.err;
    const Outcome recorded = recorder.wait();
    ASSERT_EQ(recorded.status, 0) << recorded.err;
    expectAsPrinted(ran.out, 60);
}

TEST_P(PythonStacks, StandInTheirPlacesAmongNativeFrames) {
    run(R"py(
@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
def compare(a, b):
    return spot() or 0
def search():
    free_of_gil.lfind(None, (ctypes.c_int * 1)(), ctypes.byref(ctypes.c_size_t(1)), ctypes.c_size_t(4), compare)
class Guard:
    def __enter__(self): pass
    def __exit__(self, *error): return [search(), True][1]
    def __imatmul__(self, other): search()
    def __delitem__(self, key): search()
def seldom():  # by instructions that the compiler moves to the loop's cold part
    with Guard(): raise KeyError
    guard = Guard()
    del guard[0]
    guard @= 1
seldom()
)py");
    const auto stacks = stacksOfSizes(kFirstSpot, kLastSpot);
    EXPECT_EQ(stacks.size(), 3);
    for (const auto& [size, stack] : stacks) {
        EXPECT_THAT(
            stack.functions(),
            ContainsRegex("ffi_call;.*spot;.*compare;.*lfind;.*ffi_call;.*search;.*__;.+;seldom;.*<module>;.*"
                          "__libc_start"));
    }
}

TEST_P(PythonStacks, AreCutShortWhereTheInterpretersStateIsCorrupt) {
    const std::string printed = run(R"py(
import mmap
def word(address): return ctypes.c_size_t.from_address(address)
def frame_of(frame):
    return word(id(frame) + object.__basicsize__ + 8).value if sys.version_info >= (3, 11) else id(frame)
def victim(link, junk, size):
    malloc, saved = holding_gil.malloc, link.value
    link.value = junk
    malloc(size)
    link.value = saved
def middle():
    own, callers = frame_of(sys._getframe()), frame_of(sys._getframe(1))
    link = next(word(own + at) for at in range(0, 80, 8) if word(own + at).value == callers)
    ones, page = ctypes.create_string_buffer(b"\1" * 400), mmap.mmap(-1, 4096)
    ones[60:80] = bytes(20)
    gone = ctypes.addressof(ctypes.c_char.from_buffer(page))
    for i, junk in enumerate([8, 12345, 1 << 46, (1 << 64) - 8, ctypes.addressof(ones), gone, own]):
        victim(link, junk, 3000001 + i)
    page.close()
    victim(link, gone, 3000008)
def outer(): middle()
outer()
print("unharmed")
)py");
    EXPECT_EQ(printed, "unharmed\n");
    const auto stacks = stacksOfSizes(kFirstSpot, kLastSpot);
    EXPECT_EQ(stacks.size(), 8);
    for (const auto& [size, stack] : stacks) {
        EXPECT_TRUE(stack.isCutShort) << size;
        EXPECT_THAT(stack.functions("[python]"), ::testing::MatchesRegex("victim;(middle;)+")) << size;
    }
}

TEST_P(PythonStacks, KeepTheInnerEndOfADeepRecursion) {
    run("def down(n): return down(n - 1) if n else spot()\ndown(900)");
    const auto stacks = stacksOfSizes(kFirstSpot, kFirstSpot);
    ASSERT_EQ(stacks.size(), 1);
    EXPECT_TRUE(stacks.begin()->second.isCutShort);
    EXPECT_THAT(stacks.begin()->second.functions("[python]"), ::testing::StartsWith("spot;down;down;"));
    EXPECT_EQ(pythonLinesOf(stacks.begin()->second).size(), 512);
}

}  // namespace
}  // namespace heapscape::testing
