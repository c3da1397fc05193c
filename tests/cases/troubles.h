// A trouble is a program with a known cause. It is recorded for real, and its report must give that cause.
#pragma once

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "tests/support/process.h"

namespace heapscape::testing {

struct Trouble {
    std::string name;
    Words command;          // its first word is one of programs/, or an installed program
    std::string allocator;  // as for --allocator
    std::string cause;      // of the first finding; empty for a healthy program
    std::string function{};
    double leastMebibytes = 0;
    double mostMebibytes = 0;
    std::optional<bool> growing{};
    std::string remedy{};     // a part of it
    std::string notRemedy{};  // what it must not say
    std::string mayFollow{};  // a cause that is as true, and larger on some versions of a runtime
    bool isOnConda = false;
};

// With conda-forge's build of the allocator, and not Debian's.
inline Trouble onConda(Trouble trouble) {
    trouble.isOnConda = true;
    return trouble;
}

inline void PrintTo(const Trouble& trouble, std::ostream* out) {
    *out << trouble.name;
}

// With whether the program and the collector must share one core.
class Troubles : public ::testing::TestWithParam<std::tuple<Trouble, bool>> {};

inline auto eachOf(const std::vector<Trouble>& troubles) {
    return ::testing::Combine(::testing::ValuesIn(troubles), ::testing::Bool());
}

inline std::string nameOf(const ::testing::TestParamInfo<Troubles::ParamType>& info) {
    return std::get<0>(info.param).name + (std::get<1>(info.param) ? "OnOneCore" : "");
}

// Records the command, and gives its `report --json`.
nlohmann::json reportOn(Words command, const std::string& allocator, bool onOneCore,
                        const Words& options = {});

}  // namespace heapscape::testing
