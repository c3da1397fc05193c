# The public header, for pools and other allocators.
add_library(heapscape_probe_header INTERFACE)
target_include_directories(heapscape_probe_header INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)

add_subdirectory(machine)

file(GLOB sources CONFIGURE_DEPENDS probe/*.cpp)
add_library(heapscape_probe_code STATIC ${sources})
heapscape_expose(heapscape_probe_code PUBLIC recorder/probe)
heapscape_in_target(heapscape_probe_code)
target_link_libraries(heapscape_probe_code PUBLIC heapscape_event heapscape_machine_inside PRIVATE heapscape_probe_header)

# Whole, because nothing refers to its constructors or to the functions that it interposes.
add_library(heapscape_probe INTERFACE)
target_link_libraries(heapscape_probe INTERFACE $<LINK_LIBRARY:WHOLE_ARCHIVE,heapscape_probe_code>)

file(GLOB sources CONFIGURE_DEPENDS shim/*.cpp)
add_library(heapscape-shim SHARED ${sources})
heapscape_expose(heapscape-shim PRIVATE recorder/shim)
heapscape_in_target(heapscape-shim)
target_compile_options(heapscape-shim PRIVATE -fno-builtin-malloc -fno-builtin-realloc -fno-builtin-free)
target_link_libraries(heapscape-shim PRIVATE heapscape_probe)
set_target_properties(heapscape-shim PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${HEAPSCAPE_PRIVATE_DIRECTORY})

if(HEAPSCAPE_PATCHES_CODE)
    add_subdirectory(implant)
endif()

# What is outside the observed process sees the headers of what is inside, and links none of its code.
add_library(heapscape_probe_protocol INTERFACE)
heapscape_expose(heapscape_probe_protocol INTERFACE recorder/probe)
heapscape_expose(heapscape_probe_protocol INTERFACE recorder/machine)

heapscape_layers(ABOVE heapscape_recorder_machine heapscape_probe_protocol
    FOLDERS system symbols collector launch inspect attach UNOPTIMISED launch)
target_link_libraries(heapscape_recorder_symbols
    PUBLIC PkgConfig::libdw PRIVATE PkgConfig::libunwind ${CMAKE_DL_LIBS})
target_link_libraries(heapscape_recorder_collector PRIVATE heapscape_analysis_history)
target_link_libraries(heapscape_recorder_launch PRIVATE ${CMAKE_DL_LIBS})
heapscape_expose(heapscape_recorder_attach PRIVATE recorder/shim)
heapscape_expose(heapscape_recorder_attach PUBLIC recorder/implant)
target_link_libraries(heapscape_recorder_inspect PRIVATE heapscape_analysis_sites)
add_dependencies(heapscape_recorder_launch heapscape-shim)
if(HEAPSCAPE_PATCHES_CODE)
    add_dependencies(heapscape_recorder_attach heapscape-implant)
endif()
add_library(heapscape_recorder ALIAS heapscape_recorder_attach)

add_subdirectory(replay)
