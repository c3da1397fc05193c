find_package(Qt6 REQUIRED COMPONENTS Test)
heapscape_tests(viewer-tests heapscape_ui Qt6::Test)
add_dependencies(viewer-tests heapscape heapscape-viewer hsmalloc hsslab)

# The window's tests need no display. One of them runs on a real X server as well.
find_program(XVFB_RUN xvfb-run)
add_test(NAME Window.UnderXvfb
    COMMAND ${XVFB_RUN} -a -s "-screen 0 1440x900x24" env HEAPSCAPE_TEST_PLATFORM=xcb
        $<TARGET_FILE:viewer-tests> --gtest_filter=Window.TwoClicks*:Window.TheWheel*)
set_tests_properties(Window.UnderXvfb PROPERTIES TIMEOUT 300)
if(NOT XVFB_RUN)
    set_tests_properties(Window.UnderXvfb PROPERTIES DISABLED ON)
endif()

add_executable(viewer-bench EXCLUDE_FROM_ALL bench/drive.cpp)
target_link_libraries(viewer-bench PRIVATE heapscape_ui)
add_dependencies(heapscape-bench viewer-bench heapscape-viewer)
