#include "tests/support/witness.h"

#include <csignal>
#include <fstream>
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
    std::string states;
    for (const auto& process : std::filesystem::directory_iterator("/proc")) {
        // "PID (NAME) STATE PARENT …"
        std::string line;
        std::getline(std::ifstream(process.path() / "stat"), line);
        std::string state;
        std::string parent;
        std::istringstream(line.substr(line.rfind(')') + 1)) >> state >> parent;
        if (parent == pid()) states += state;
    }
    return states;
}

}  // namespace heapscape::testing
