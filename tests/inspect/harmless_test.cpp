// The inspected process comes first: whatever happens to us, it goes on as if nobody had looked.
#include <gmock/gmock.h>
#include <linux/seccomp.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "recorder/inspect/image_taker.h"
#include "recorder/system/access.h"
#include "recorder/system/host.h"
#include "recorder/system/seccomp.h"
#include "recorder/system/stopped_process.h"
#include "tests/support/patching.h"
#include "tests/support/witness.h"

namespace heapscape::testing {
namespace {

using ::testing::HasSubstr;
using namespace recorder;

nlohmann::json inspectionOf(const Witness& witness, const Words& flags) {
    const Outcome outcome =
        heapscape(Words{"inspect", witness.pid(), "--json", "--max-pause", "30s"} + flags);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return nlohmann::json::parse(outcome.out)["inspection"];
}

using Unnoticed = ::testing::TestWithParam<std::tuple<std::string, std::string>>;

TEST_P(Unnoticed, NoCallFailsAndNoChildIsLeft) {
    const auto& [mode, method] = GetParam();
    if (method == "clone") SKIP_WITHOUT_PATCHING();
    const Witness witness(mode);
    for (int round = 0; round < 6; ++round)
        EXPECT_EQ(inspectionOf(witness, {"--method", method})["from"], "a " + method);
    const Testimony testimony = witness.ask();
    EXPECT_EQ(testimony.interruptions, 0);
    EXPECT_EQ(testimony.faults, 0);
    EXPECT_EQ(witness.children(), "");
}

INSTANTIATE_TEST_SUITE_P(By, Unnoticed,
                         ::testing::Combine(::testing::Values("", "computing", "masked"),
                                            ::testing::Values("clone", "copy")),
                         [](const auto& info) {
                             return std::get<1>(info.param) + "_" + std::get<0>(info.param);
                         });

using OurDeath = ::testing::TestWithParam<std::string>;

TEST_P(OurDeath, AtEveryStepOfACloneIsSurvived) {
    SKIP_WITHOUT_PATCHING();
    const Witness witness(GetParam());
    const Scratch litter;
    Testimony before = witness.ask();
    size_t zombies = 0;
    int step = 1;
    for (;; ++step) {
        const Outcome outcome = heapscape(
            {"inspect", witness.pid(), "--method", "clone", "--max-pause", "30s"},
            {.environment = {"LD_PRELOAD=" + buildPath("tests/inspected/dying_library.so"),
                             "DIE_AT=" + std::to_string(step), "TMPDIR=" + litter.path().string()}});
        if (outcome.status == 0) break;
        ASSERT_EQ(outcome.signal, SIGKILL) << outcome.err;
        const Testimony after = witness.ask();
        ASSERT_EQ(after.faults, 0) << "step " << step;
        EXPECT_LE(after.interruptions - before.interruptions, GetParam().empty() ? 1 : 0) << "step " << step;
        std::string children;
        ASSERT_TRUE(eventually([&] {
            return (children = witness.children()).find_first_not_of('Z') == std::string::npos;
        })) << "step "
            << step;
        EXPECT_LE(children.size(), std::exchange(zombies, children.size()) + 1) << "step " << step;
        before = after;
    }
    EXPECT_GT(step, 30);
    EXPECT_GT(zombies, 0U) << "no death fell between the clone and its end";
}

INSTANTIATE_TEST_SUITE_P(Of, OurDeath, ::testing::Values("", "computing", "masked"),
                         [](const auto& info) { return info.param.empty() ? "server" : info.param; });

TEST(Seccomp, AFilterThatWouldKillGetsACopy) {
    SKIP_WITHOUT_PATCHING();
    const Witness witness("strict", 24);
    EXPECT_THAT(inspectionOf(witness, {})["from"].get<std::string>(),
                ::testing::StartsWith("a copy, since it"));
    EXPECT_THAT(inspectionOf(witness, {"--method", "clone"})["why_no_blocks"].get<std::string>(),
                HasSubstr("seccomp"));
    EXPECT_EQ(witness.ask().faults, 0);
}

TEST(Seccomp, AFilterThatAllowsItGetsAClone) {
    SKIP_WITHOUT_PATCHING();
    const Witness witness("filtered", 24);
    const std::string from = inspectionOf(witness, {})["from"];
    if (from.find("CAP_SYS_ADMIN") != std::string::npos) GTEST_SKIP() << "filters cannot be read here";
    EXPECT_EQ(from, "a clone");
    EXPECT_EQ(witness.children(), "");
}

TEST(Seccomp, FiltersJudgeArgumentsAndAllMustAgree) {
    const SeccompFilters::Program onlyLowFlags{
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args)),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, 0xff000000), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | 1)};
    const SeccompFilters::Program notifying{BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE)};
    EXPECT_TRUE(SeccompFilters({onlyLowFlags}).allow({SYS_clone, {0x400}}, {}));
    EXPECT_FALSE(SeccompFilters({onlyLowFlags}).allow({SYS_clone, {0x10000400}}, {}));
    EXPECT_FALSE(SeccompFilters({onlyLowFlags, notifying}).allow({SYS_clone, {0x400}}, {}));
}

TEST(Clone, KeepsNoneOfTheDescriptors) {
    SKIP_WITHOUT_PATCHING();
    const Witness witness;
    const ProcessFolder process(std::stoi(witness.pid()));
    ImageTaker taker(process, {ImageMethod::Clone, milliseconds(30'000)});
    const std::unique_ptr<ProcessImage> image = taker.take();
    EXPECT_TRUE(std::filesystem::is_empty("/proc/" + std::to_string(process.descendants().at(0)) + "/fd"));
    EXPECT_FALSE(std::filesystem::is_empty("/proc/" + witness.pid() + "/fd"));
}

TEST(Suspended, AProcessStaysSo) {
    const Witness witness("computing", 24);
    const auto state = [&] {
        return statusField(readFile("/proc/" + witness.pid() + "/status"), "State")[0];
    };
    kill(std::stoi(witness.pid()), SIGSTOP);
    ASSERT_TRUE(eventually([&] { return state() == 'T'; }));
    const char* why = machine::kWhyNoPatching != nullptr ? machine::kWhyNoPatching : "it is suspended";
    EXPECT_EQ(inspectionOf(witness, {})["from"], std::string("a copy, since ") + why);
    EXPECT_TRUE(eventually([&] { return state() == 'T'; }));
    kill(std::stoi(witness.pid()), SIGCONT);
    EXPECT_EQ(witness.ask().faults, 0);
}

TEST(Stopped, AWaitEndsForASignalWithAHandlerAndForNoOther) {
    for (const int signal : {SIGUSR1, SIGWINCH}) {
        int line[2];
        ASSERT_EQ(pipe(line), 0);
        const pid_t child = fork();
        if (child == 0) {
            std::signal(SIGUSR1, [](int) {});
            const int poller = epoll_create1(0);
            epoll_event event{EPOLLIN, {}};
            epoll_ctl(poller, EPOLL_CTL_ADD, line[0], &event);
            _exit(epoll_wait(poller, &event, 1, 600'000) == 1 ? 0 : errno);
        }
        const ProcessFolder process(child);
        ASSERT_TRUE(eventually([&] { return statusField(process.text("status"), "State")[0] == 'S'; }));
        {
            const StoppedProcess held(process, milliseconds(30'000));
            kill(child, signal);
        }
        eventually(
            [&] { return std::string("SZ").find(statusField(process.text("status"), "State")[0]) < 2; });
        write(line[1], "x", 1);
        int status = 0;
        waitpid(child, &status, 0);
        EXPECT_EQ(WEXITSTATUS(status), signal == SIGUSR1 ? EINTR : 0) << signal;
    }
}

TEST(Refused, AnotherTracerIsNamed) {
    const Witness witness("computing");
    const ProcessFolder process(std::stoi(witness.pid()));
    const StoppedProcess held(process, milliseconds(30'000));
    const Scratch scratch;
    const Outcome outcome = heapscape({"inspect", witness.pid(), "-o", scratch / "t"});
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr("is tracing it already"));
    EXPECT_TRUE(std::filesystem::is_empty(scratch.path()));
}

TEST(Refused, AnotherUserIsToldOfTheCapability) {
    if (geteuid() != 0) GTEST_SKIP() << "only root can become another user";
    const Witness witness("computing");
    const Scratch scratch;
    std::filesystem::permissions(scratch.path(), std::filesystem::perms::all);
    std::filesystem::copy(buildPath("bin/heapscape"), scratch.path());
    const Outcome outcome = run({"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups",
                                 scratch / "heapscape", "inspect", witness.pid()},
                                {.environment = {"TMPDIR=" + scratch.path().string()}});
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, ::testing::AllOf(HasSubstr("another user"), HasSubstr("SYS_PTRACE"),
                                              HasSubstr("kubectl debug")));
}

TEST(Refused, EachCauseHasItsRemedy) {
    const std::string plain =
        "Name:\tx\nState:\tS\nTracerPid:\t0\nUid:\t7\t7\nGid:\t7\t7\nVmSize:\t1 kB\nCapEff:\t0\n";
    const auto said = [](const AccessFacts& facts) {
        return std::string(explainRefusal("it", facts).what());
    };
    EXPECT_THAT(said({plain, plain, "1"}),
                ::testing::AllOf(HasSubstr("ptrace_scope is 1"), HasSubstr("Kubernetes")));
    EXPECT_THAT(said({plain, plain, "3"}), HasSubstr("core file"));
    EXPECT_THAT(said({plain, plain, "", false}), HasSubstr("not dumpable"));
    EXPECT_THAT(said({plain + "CapPrm:\t400\n", plain, ""}), HasSubstr("capabilities that heapscape lacks"));
    EXPECT_THAT(said({plain, plain + "Seccomp:\t2\n", ""}), HasSubstr("its own seccomp filter"));
    EXPECT_THAT(said({plain, plain, ""}), HasSubstr("AppArmor"));
}

TEST(Headroom, IsThatOfTheTightestLimitWithoutCachedFiles) {
    const Scratch root;
    const auto group = [&](const std::string& path, const char* limit, const char* used, const char* cached) {
        std::filesystem::create_directories(root / path);
        writeFile(root / (path + "/memory.max"), limit);
        writeFile(root / (path + "/memory.current"), used);
        writeFile(root / (path + "/memory.stat"), std::string("anon 1\ninactive_file ") + cached + "\n");
    };
    group("pod", "1000\n", "900\n", "200");
    group("pod/app", "800\n", "100\n", "0");
    group("free", "max\n", "100\n", "0");
    EXPECT_EQ(CgroupWatch("0::/pod/app\n", root.path()).room(), Bytes{300});
    EXPECT_EQ(CgroupWatch("0::/free\n", root.path()).room(), std::nullopt);
}

}  // namespace
}  // namespace heapscape::testing
