# A build against glibc 2.28 and Linux 4.18 must still use what a newer system offers, so it needs the newer names.
# Each header of backports/ includes the system's and adds them. A name there only says how to ask: whoever uses
# it must still expect ENOSYS or EINVAL.

include(CheckCSourceCompiles)
check_c_source_compiles([[
    #include <features.h>
    int main(void) { return sizeof(char[__GLIBC_PREREQ(2, 35) ? 1 : -1]); }]] HEAPSCAPE_GLIBC_IS_RECENT)

if(NOT HEAPSCAPE_GLIBC_IS_RECENT)
    include_directories(SYSTEM ${CMAKE_CURRENT_LIST_DIR}/backports)
    # Before 2.34 these are libraries of their own. Since then they are empty, and still there.
    add_link_options(LINKER:--as-needed)
    foreach(language C CXX)
        string(APPEND CMAKE_${language}_STANDARD_LIBRARIES " -lpthread -ldl -lrt")
    endforeach()
endif()
