# All that depends on the processor: machine.h for inside the observed process, and a library for outside.
add_library(heapscape_machine_inside INTERFACE)
heapscape_expose(heapscape_machine_inside INTERFACE recorder/machine)

file(GLOB sources CONFIGURE_DEPENDS *.cpp ${CMAKE_SYSTEM_PROCESSOR}/*.cpp)
heapscape_library(heapscape_recorder_machine recorder/machine HEADERS optimised SOURCES ${sources})
target_link_libraries(heapscape_recorder_machine PUBLIC heapscape_formats)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    set(HEAPSCAPE_PATCHES_CODE ON CACHE INTERNAL "")
    find_package(zydis 4 REQUIRED)
    target_link_libraries(heapscape_recorder_machine PRIVATE Zydis::Zydis)
    target_compile_options(heapscape_machine_inside INTERFACE -mprfchw)
endif()
