#include "tests/support/python_copy.h"

#include <stdexcept>

#include "tests/support/process.h"

namespace heapscape::testing {

void copyPythonAsUnknownVersion(const std::string& python, const std::string& copy) {
    const Outcome patched = run({python, "-c", R"py(
import ctypes, os, sys
address = ctypes.addressof(ctypes.c_ulong.in_dll(ctypes.pythonapi, "Py_Version"))
for row in open("/proc/self/maps"):
    begin, end = (int(edge, 16) for edge in row.split()[0].split("-"))
    if begin <= address < end: place = address - begin + int(row.split()[2], 16)
program = bytearray(open(sys.executable, "rb").read())
program[place + 2] = 99
open(sys.argv[1], "wb").write(program)
os.chmod(sys.argv[1], 0o700)
)py",
                                 copy});
    if (patched.status != 0) throw std::runtime_error(patched.err);
}

}  // namespace heapscape::testing
