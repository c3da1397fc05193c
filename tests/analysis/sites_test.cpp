// Which line of a stack is its site, and that two traces of one program agree on it.
#include <gmock/gmock.h>

#include <random>

#include "analysis/compare/site_changes.h"
#include "analysis/sites/pinning.h"
#include "analysis/sites/site_names.h"
#include "tests/analysis/trace_builder.h"

namespace heapscape::analysis {
namespace {

using ::testing::HasSubstr;

constexpr const char* kApp = "/srv/app/bin/app";
constexpr const char* kLibc = "/usr/lib/x86_64-linux-gnu/libc.so.6";
constexpr const char* kCrypto = "/usr/lib/x86_64-linux-gnu/libcrypto.so.3";

// A frame without a function is unnamed, and one without a file has no line.
struct Call {
    std::string module;
    std::string function{};
    std::string file{};
};
using Calls = std::vector<Call>;  // innermost first

class StackedTrace {
public:
    explicit StackedTrace(StackMode mode = StackMode::All) {
        builder_.begin(
            {.pid = 1, .stacks = mode, .properties = {{"sample_period", "131072"}, {"sample_bias", "4096"}}});
    }

    // The C library and the program's entry point are added at the outer end.
    Origin origin(Calls calls) {
        calls.insert(calls.end(), {{kLibc}, {kLibc, "__libc_start_main"}, {calls.back().module}});
        Origin made;
        for (auto call = calls.rbegin(); call != calls.rend(); ++call) {
            const size_t depth = call->function.empty() ? static_cast<size_t>(call - calls.rbegin()) : 0;
            Frame frame{interner_.module({call->module}),
                        std::hash<std::string>()(call->function + call->file) % 1'000'000 + depth};
            if (!call->function.empty())
                frame.lines = {{call->function, call->file, call->file.empty() ? 0U : 7U}};
            made.caller = interner_.frame(frame);
            made.stack = interner_.stack(made.stack, made.caller);
        }
        return made;
    }

    void allocate(Origin origin, int count, uint64_t size, std::mt19937_64& random, uint8_t thinning = 0) {
        const double chance = StackSampling(builder_.stream().info()).probability(Bytes{size}, thinning);
        for (int i = 0; i < count; ++i) {
            const bool hasStack = std::generate_canonical<double, 53>(random) < chance;
            builder_.allocate(next_ += size, size,
                              {.caller = origin.caller,
                               .stack = hasStack ? origin.stack : StackId::None,
                               .stackThinning = hasStack ? thinning : uint8_t{0}});
        }
    }

    Heap open() {
        builder_.writer().addStacks(interner_.takeNew());
        return builder_.closeAndOpen();
    }

private:
    TraceBuilder builder_;
    StackInterner interner_;
    uint64_t next_ = uint64_t{1} << 32;
};

Calls inApp(const std::vector<std::string>& functions) {
    Calls calls;
    for (const std::string& function : functions) calls.push_back({kApp, function});
    return calls;
}

void expectSites(const std::vector<std::pair<Calls, std::string>>& cases) {
    StackedTrace trace;
    std::vector<Origin> origins;
    for (const auto& each : cases) origins.push_back(trace.origin(each.first));
    const Heap heap = trace.open();
    const Sites sites(heap, {"by_user"});
    for (size_t i = 0; i < cases.size(); ++i) {
        EXPECT_THAT(sites.lineOf(sites.siteOf(origins[i])).function, ::testing::StartsWith(cases[i].second));
        EXPECT_EQ(sites.linesFromSite(origins[i]).front(), sites.lineOf(sites.siteOf(origins[i])));
    }
}

TEST(Sites, SeeThroughWrappersAndNoFurther) {
    TraceBuilder builder;
    builder.begin({.pid = 1, .stacks = StackMode::All});
    struct Case {
        std::vector<std::string> stack;
        uint64_t size;
        bool freed;
        std::string site;
    };
    const std::vector<Case> cases = {
        {{"operator new(unsigned long)", "void std::vector<int, a<b> >::grow(int)", "fill", "main"},
         8,
         false,
         "fill"},
        {{"xmalloc", "only_caller", "main"}, 8, false, "only_caller"},
        {{"raw_get", "get", "small", "main"}, 16, false, "small"},  // its callers choose the size
        {{"raw_get", "get", "large", "main"}, 200, false, "large"},
        {{"take", "keeper", "main"}, 32, false, "keeper"},  // or whether it is kept
        {{"take", "borrower", "main"}, 32, true, "borrower"},
        {{"make_node", "left", "main"}, 48, false, "make_node"},  // they choose nothing
        {{"make_node", "right", "main"}, 48, false, "make_node"},
        {{"allocate_survivor", "main"}, 8, false, "allocate_survivor"},
        {{"pool_alloc", "its_one_user", "main"}, 8, false, "its_one_user"},
        {{"grab", "build:1", "main"}, 16, false, "build"},  // one caller, whose lines choose
        {{"grab", "build:2", "main"}, 200, false, "build"},
        {{"new_leaf", "plant:1", "main"}, 48, false, "new_leaf"},
        {{"new_leaf", "plant:2", "main"}, 48, false, "new_leaf"},
        {{"named_by_user", "its_caller", "main"}, 8, false, "its_caller"},
    };
    uint64_t address = uint64_t{1} << 32;
    for (const Case& each : cases) {
        for (int i = 0; i < 50; ++i) {
            builder.allocate(address += 256, each.size, builder.from(each.stack));
            if (each.freed) builder.release(address);
        }
    }
    const Heap heap = builder.closeAndOpen();
    const Sites sites(heap, {"by_user"});
    for (const Case& each : cases) {
        const Event event = builder.from(each.stack);
        EXPECT_EQ(sites.lineOf(sites.siteOf({event.caller, event.stack})).function, each.site);
        EXPECT_EQ(sites.linesFromSite({event.caller, event.stack}).front().function, each.site);
    }
}

TEST(Sites, SkipWrappersByNameAndTheirHelpers) {
    expectSites({
        {inApp({"operator new(unsigned long)", "void std::vector<int, a<b> >::grow(int)", "fill", "main"}),
         "fill"},
        {inApp({"pool_alloc_slow", "", "palloc0", "plan", "main"}), "plan"},
        {inApp({"fill_defaults", "session_alloc", "main"}), "fill_defaults"},
        {inApp({"named_by_user", "its_caller", "main"}), "its_caller"},
        {inApp({"std::thread::_State_impl<F>::_M_run()"}), "std::thread"},
    });
}

TEST(Sites, SkipTheStandardLibrariesOfRustAndGo) {
    expectSites({
        {inApp({"alloc::raw_vec::finish_grow", "<alloc::string::String as core::fmt::Write>::write_str",
                "<u64 as Display>::fmt", "<&T as core::fmt::Display>::fmt",
                "<[T] as alloc::borrow::ToOwned>::to_owned", "app::label"}),
         "app::label"},
        {inApp({"<app::Row as core::clone::Clone>::clone", "app::main"}), "<app::Row"},
        {inApp({"<u64 as app::Label>::label", "app::main"}), "<u64 as app"},
        {{{kApp, "fmt", "/rustc/59807616/library/core/src/fmt/num.rs"},
          {kApp, "serde_json::de::parse", "/home/u/.cargo/registry/src/index/serde_json-1.0/src/de.rs"},
          {kApp, "app::load", "/home/u/app/src/main.rs"}},
         "app::load"},
        {inApp({"_cgo_1a2b_Cfunc_CString", "runtime.asmcgocall", "main._Cfunc_CString", "main.greet"}),
         "main.greet"},
    });
}

TEST(Sites, AreTheUsersLineAboveAnyLibrary) {
    const Call mine{kApp, "accept_peer"};
    expectSites({
        {{{kCrypto, "CRYPTO_zalloc"}, {kCrypto}, {kCrypto, "d2i_X509"}, mine}, "accept_peer"},
        {{{"/opt/conda/lib/libz.so", "inflateInit_", "inflate.c"}, mine}, "accept_peer"},
        {{{"/tmp/prefix/lib/libz.so.1", "inflateInit_"}, mine}, "accept_peer"},
        {{{"/srv/app/lib/libmine.so.1", "plugin", "plugin.c"}, mine}, "plugin"},
        {{{kApp, "compare"}, {kLibc, "qsort"}, mine}, "compare"},
        {{{kCrypto, "d2i_X509"}, {"/usr/sbin/proxy", "handshake"}, {"/usr/sbin/proxy", "main"}}, "handshake"},
        {{{kCrypto, "d2i_X509"}, {kApp, "main"}}, "main"},
        {{{"/usr/bin/python3.11", "PyList_New"}, {"/srv/app/fast.so", "parse"}, {"/usr/bin/python3.11"}},
         "parse"},
    });
}

TEST(Sites, FallBackToTheInnermostNamedFunction) {
    const char* python = "/home/u/.pyenv/versions/3.11.7/bin/python3.11";
    const char* numpy = "/srv/venv/lib/python3.11/site-packages/numpy/_core.so";
    expectSites({
        {{{python, "PyMem_RawMalloc"}, {python}, {python, "PyList_Append"}, {python, "main"}},
         "PyList_Append"},
        {{{numpy}, {numpy, "array_new"}, {python, "_PyEval_EvalFrameDefault"}}, "array_new"},
        {{{kCrypto}, {kCrypto, "serve"}, {"/usr/sbin/thin"}}, "serve"},
        {{{kCrypto}, {python}}, "libcrypto.so.3+0x"},
    });
}

TEST(Sites, KeepTheLibraryAsDetailAndSayWhatWouldGiveNames) {
    StackedTrace trace;
    const Origin named = trace.origin({{kCrypto}, {kCrypto, "d2i_X509"}, {kApp, "accept_peer", "app.c"}});
    const Origin noLines = trace.origin({{kLibc, "strdup"}, {kApp, "remember"}});
    const Origin stripped = trace.origin({{"/usr/sbin/proxy"}, {"/usr/sbin/proxy"}});
    const Heap heap = trace.open();
    const Sites sites(heap);
    EXPECT_EQ(describeSiteWithCallers(sites, sites.siteOf(named), named),
              "accept_peer (app.c:7), inside libcrypto.so.3");
    EXPECT_EQ(sites.lineOf(sites.libraryBelow(named).value()).function, "d2i_X509");
    EXPECT_EQ(describeLibraryBelow(sites, noLines), "");
    EXPECT_EQ(adviceOnNames(sites, named), std::nullopt);
    EXPECT_THAT(adviceOnNames(sites, noLines).value(),
                HasSubstr("app has no line numbers: build it with -g"));
    EXPECT_THAT(adviceOnNames(sites, stripped).value(), HasSubstr("-dbgsym"));
    EXPECT_THAT(adviceOnNames(sites, {named.caller}).value(), HasSubstr("--stacks all"));
}

// In the first run one caller alone uses `obtain`, so nothing shows that it is a wrapper.
TEST(Sites, DoNotMoveWhenOnlyOneTraceShowsAWrapper) {
    const auto run = [](int rareCalls) {
        StackedTrace trace;
        std::mt19937_64 random;
        trace.allocate(trace.origin(inApp({"obtain", "common", "main"})), 1000, 64, random);
        trace.allocate(trace.origin(inApp({"obtain", "rare", "main"})), rareCalls, 8, random);
        return trace.open();
    };
    const Heap first = run(0);
    const Heap second = run(2);
    EXPECT_TRUE(Sites(first).wrapperFunctions().empty());
    EXPECT_EQ(Sites(second).wrapperFunctions(), std::set<std::string>{"obtain"});
    EXPECT_TRUE(changedSites(Sites(first), Sites(second), Progress()).empty());
}

TEST(Sites, ALineThatCallsALibraryIsNoWrapper) {
    StackedTrace trace;
    std::mt19937_64 random;
    const auto from = [&](const char* caller) {
        return trace.origin({{kCrypto, "d2i_X509"}, {kApp, "accept_peer"}, {kApp, caller}, {kApp, "main"}});
    };
    const Origin small = from("small");
    trace.allocate(small, 50, 16, random);
    trace.allocate(from("large"), 50, 4000, random);
    const Heap heap = trace.open();
    const Sites sites(heap);
    EXPECT_EQ(sites.lineOf(sites.siteOf(small)).function, "accept_peer");
}

// Two hundred sites behind one library function, from a few blocks to thousands.
Heap sampledRun(uint64_t seed, int extraAtSite150) {
    StackedTrace trace(StackMode::Sampled);
    std::mt19937_64 random(seed);
    for (int site = 0; site < 200; ++site) {
        const Origin origin = trace.origin(
            {{kCrypto, "caller" + std::to_string(site % 50)}, {kApp, "site" + std::to_string(site)}});
        trace.allocate(origin, 1 + site * site / 20 + (site == 150 ? extraAtSite150 : 0), 1000, random);
    }
    return trace.open();
}

TEST(Sites, ShareOutALibrarysBlocksThatHadNoStack) {
    const Heap heap = sampledRun(1, 20'000);
    const Sites sites(heap);
    const SiteCost first = liveSites(sites, *heap.census(heap.summary().end, Progress())).front();
    EXPECT_EQ(sites.lineOf(first.site).function, "site150");
    EXPECT_TRUE(first.estimated);
    EXPECT_NEAR(first.cost.bytes, 21'126'000, first.margin);
}

// Two sites with as many blocks, of which one was busy while the stacks were thinned.
Heap thinnedRun(uint64_t seed) {
    StackedTrace trace;
    std::mt19937_64 random(seed);
    trace.allocate(trace.origin({{kCrypto, "make"}, {kApp, "calm"}}), 50'000, 32, random);
    trace.allocate(trace.origin({{kCrypto, "make"}, {kApp, "busy"}}), 50'000, 32, random, 5);
    return trace.open();
}

TEST(Sites, WeighThinnedStacksAndDoNotMoveByTheirChance) {
    const Heap base = thinnedRun(1);
    const Sites sites(base);
    const std::vector<SiteCost> costs = liveSites(sites, *base.census(base.summary().end, Progress()));
    ASSERT_EQ(costs.size(), 2);
    for (const SiteCost& site : costs) EXPECT_NEAR(site.cost.bytes, 1'600'000, 2 * site.margin);
    for (uint64_t seed = 2; seed < 10; ++seed) {
        const Heap again = thinnedRun(seed);
        EXPECT_TRUE(changedSites(sites, Sites(again), Progress()).empty()) << seed;
    }
}

TEST(Sites, MoveOnlyWhenTheProgramHasChanged) {
    const Heap base = sampledRun(1, 0);
    for (uint64_t seed = 2; seed < 8; ++seed) {
        const Heap again = sampledRun(seed, 0);
        EXPECT_TRUE(changedSites(Sites(base), Sites(again), Progress()).empty()) << seed;
    }
    const Heap leaking = sampledRun(9, 10'000);
    const std::vector<SiteChange> changes = changedSites(Sites(base), Sites(leaking), Progress());
    ASSERT_EQ(changes.size(), 1);
    EXPECT_EQ(changes[0].function, "site150");
}

}  // namespace
}  // namespace heapscape::analysis
