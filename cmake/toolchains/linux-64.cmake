# x86-64 with glibc 2.28. The programs run on the machine that builds them.

set(HEAPSCAPE_PLATFORM linux-64)
set(CMAKE_SYSTEM_PROCESSOR x86_64)
include(${CMAKE_CURRENT_LIST_DIR}/common.cmake)
set(CMAKE_CROSSCOMPILING_EMULATOR env)
