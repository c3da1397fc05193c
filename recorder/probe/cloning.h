// Follows the program through calls that make a process without fork handlers, or enter another network
// namespace.
//
// The collector's socket has an abstract name, which exists in one namespace only. So a connection is opened
// before the call. After it, the name is bound in the new namespace, and that socket is sent back for the
// collector to serve.
#pragma once

namespace heapscape::probe {

// Made before such a system call, from its number and its first arguments.
class Passage {
public:
    // For any call that is made through syscall().
    static bool isNeededFor(long number, long first, long second);

    Passage(long number, long first, long second);

    // Call it wherever the system call returns, with its result. It leaves errno alone.
    void finish(long result) const;

private:
    bool makesProcess_ = false;
    bool sharesMemory_ = false;
    bool sharesDescriptors_ = false;
    long connection_ = -1;
};

}  // namespace heapscape::probe
