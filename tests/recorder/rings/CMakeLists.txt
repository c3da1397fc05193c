# Both ends of the rings in one process, where ThreadSanitizer can see them.
add_executable(rings_under_tsan rings_under_tsan.cpp
    ${PROJECT_SOURCE_DIR}/recorder/probe/ring_writer.cpp ${PROJECT_SOURCE_DIR}/recorder/collector/ring_reader.cpp)
heapscape_expose(rings_under_tsan PRIVATE recorder)
target_link_libraries(rings_under_tsan PRIVATE heapscape_event)
target_compile_options(rings_under_tsan PRIVATE -fsanitize=thread -O1 -w)
target_link_options(rings_under_tsan PRIVATE -fsanitize=thread)
add_test(NAME Rings.KeepOrderUnderThreadSanitizer COMMAND rings_under_tsan)
set_tests_properties(Rings.KeepOrderUnderThreadSanitizer PROPERTIES TIMEOUT 300)
