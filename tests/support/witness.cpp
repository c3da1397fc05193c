#include "tests/support/witness.h"

#include <csignal>
#include <sstream>

namespace heapscape::testing {

Witness::Witness(const std::string& mode, int mebibytes)
    : process_({buildPath("tests/inspected/witness"), folder_.path(), std::to_string(mebibytes), mode}) {
    if (!eventually([&] { return process_.outputSoFar() == "ready\n"; }))
        throw std::runtime_error("the witness did not get ready");
}

Testimony Witness::ask() const {
    const std::string path = folder_ / "answer";
    std::filesystem::remove(path);
    kill(process_.pid(), SIGUSR1);
    if (!eventually([&] { return std::filesystem::exists(path); }, 20))
        throw std::runtime_error("the witness does not answer");
    Testimony testimony;
    std::istringstream(readFile(path)) >> testimony.interruptions >> testimony.faults >> testimony.rounds;
    return testimony;
}

std::string Witness::children() const {
    std::string states = run({"ps", "-o", "state=", "--ppid", pid()}).out;
    std::erase(states, '\n');
    return states;
}

}  // namespace heapscape::testing
