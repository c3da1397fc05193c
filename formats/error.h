// A failure that the user can act on. Its message is one line: the file, the cause, the remedy.
#pragma once

#include <stdexcept>
#include <string>

namespace heapscape {

class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
    Error(const std::string& subject, const std::string& cause, const std::string& remedy)
        : std::runtime_error(subject + ": " + cause + "; " + remedy) {}
};

// Stored bytes that fail their checksum or make no sense. What precedes them is still good.
class Damage : public Error {
public:
    using Error::Error;
};

}  // namespace heapscape
