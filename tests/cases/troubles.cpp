#include "tests/cases/troubles.h"

#include <gnu/libc-version.h>
#include <sched.h>

#include "tests/support/conda_allocators.h"

namespace heapscape::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

constexpr double kMebibyte = 1 << 20;

bool hasHugePages() {
    const std::string setting = readFile("/sys/kernel/mm/transparent_hugepage/enabled");
    return !setting.empty() && setting.find("[never]") == std::string::npos;
}

}  // namespace

nlohmann::json reportOn(Words command, const std::string& allocator, bool onOneCore, const Words& options) {
    if (const std::string built = buildPath("tests/case-" + command[0]); std::filesystem::exists(built))
        command[0] = built;
    const Scratch scratch;
    const std::string trace = scratch / "trace";
    const Words pinned = onOneCore ? Words{"taskset", "-c", std::to_string(sched_getcpu())} : Words{};
    const Outcome recorded = run(
        pinned + Words{buildPath("bin/heapscape"), "record", "-o", trace, "--allocator", allocator, "--"} +
        command);
    EXPECT_EQ(recorded.status, 0) << recorded.err;
    const Outcome reported = heapscape(Words{"report", trace, "--json"} + options);
    EXPECT_EQ(reported.status, 0) << reported.err;
    return nlohmann::json::parse(reported.out);
}

TEST_P(Troubles, HaveTheirCause) {
    const auto& [trouble, onOneCore] = GetParam();
    if (trouble.cause == "huge-pages" && !hasHugePages())
        GTEST_SKIP() << "the kernel has no transparent huge pages";
    if (trouble.name == "AlignedChurn" && strverscmp(gnu_get_libc_version(), "2.38") >= 0)
        GTEST_SKIP() << "this glibc fits an aligned block into its own gap";
    std::optional<CondaAllocatorsFirst> conda;
    if (trouble.isOnConda) {
        if (condaAllocators().empty()) GTEST_SKIP() << whyNoCondaAllocators();
        conda.emplace();
    }
    const nlohmann::json report = reportOn(trouble.command, trouble.allocator, onOneCore);
    SCOPED_TRACE(report["explanation"].dump(1));
    if (trouble.cause.empty()) {
        EXPECT_EQ(report["verdict"], "healthy");
        EXPECT_TRUE(report["findings"].empty());
        return;
    }
    ASSERT_FALSE(report["findings"].empty());
    const nlohmann::json& findings = report["findings"];
    const bool follows = findings.size() > 1 && findings[0]["cause"] == trouble.mayFollow;
    const nlohmann::json& first = findings[follows ? 1 : 0];
    ASSERT_EQ(first["cause"], trouble.cause);
    EXPECT_NE(report["verdict"], "healthy");
    if (!trouble.function.empty()) EXPECT_THAT(first["function"].dump(), HasSubstr('"' + trouble.function));
    EXPECT_GE(first["bytes"].get<double>() / kMebibyte, trouble.leastMebibytes);
    EXPECT_LE(first["bytes"].get<double>() / kMebibyte, trouble.mostMebibytes);
    if (trouble.growing) EXPECT_EQ(first["growing"], *trouble.growing);
    EXPECT_THAT(first["remedy"].get<std::string>(), HasSubstr(trouble.remedy));
    if (!trouble.notRemedy.empty())
        EXPECT_THAT(first["remedy"].get<std::string>(), Not(HasSubstr(trouble.notRemedy)));
}

}  // namespace heapscape::testing
