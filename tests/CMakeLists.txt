find_package(GTest REQUIRED)
find_library(RAPIDCHECK rapidcheck)
if(NOT RAPIDCHECK AND HEAPSCAPE_PLATFORM)
    set(RAPIDCHECK "") # None of platform_tests uses it.
endif()
include(GoogleTest)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

file(GLOB sources CONFIGURE_DEPENDS support/*.cpp)
add_library(heapscape_test_support STATIC ${sources})
heapscape_expose(heapscape_test_support PUBLIC tests)
heapscape_sanitize(heapscape_test_support)
heapscape_precompiled(heapscape_test_support optimised)
target_link_libraries(heapscape_test_support PUBLIC heapscape_formats)
# On one file only, so that the compiler cache serves the others in any checkout.
set_source_files_properties(support/paths.cpp PROPERTIES COMPILE_DEFINITIONS
    "SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\";BUILD_DIR=\"${PROJECT_BINARY_DIR}\"")

# `./dev test` runs it on conda-forge's mimalloc.
add_executable(add-standard-names EXCLUDE_FROM_ALL support/tools/add_standard_names.cpp)
target_compile_options(add-standard-names PRIVATE -O0)
heapscape_strict(add-standard-names)

heapscape_header_set(tests OPTIONS -O0 LIBRARIES GTest::gmock HEADERS <gmock/gmock.h> <nlohmann/json.hpp> <fstream>)

# One GoogleTest program from the *.cpp files of the current folder; the other arguments are linked.
function(heapscape_tests name)
    file(GLOB sources CONFIGURE_DEPENDS *.cpp)
    add_executable(${name} ${sources})
    heapscape_sanitize(${name})
    heapscape_precompiled(${name} tests)
    target_link_libraries(${name} PRIVATE
        heapscape_test_support GTest::gmock GTest::gtest_main ${RAPIDCHECK} ${ARGN})
    gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
        PROPERTIES TIMEOUT 300 ENVIRONMENT "RC_PARAMS=seed=1")
endfunction()

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(folder ${folders})
    cmake_path(GET folder PARENT_PATH folder)
    cmake_path(GET folder FILENAME name)
    if(Qt6_FOUND OR NOT name STREQUAL "viewer")
        add_subdirectory(${folder})
    endif()
endforeach()
include(platforms/Hazards.cmake)
