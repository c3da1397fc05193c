# AArch64 with glibc 2.28. The programs that the build runs need qemu-user.

set(HEAPSCAPE_PLATFORM linux-aarch64)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
include(${CMAKE_CURRENT_LIST_DIR}/common.cmake)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L ${CMAKE_SYSROOT}
    -E LD_LIBRARY_PATH=${HEAPSCAPE_LIBRARIES}/lib:${HEAPSCAPE_COMPILER}/${triple}/lib64)
# Return addresses are signed, as in most distributions. Processors that cannot do so skip those instructions.
set(CMAKE_C_FLAGS_INIT -mbranch-protection=standard)
set(CMAKE_CXX_FLAGS_INIT -mbranch-protection=standard)
