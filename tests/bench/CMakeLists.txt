file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(heapscape-bench ${sources})
target_link_libraries(heapscape-bench PRIVATE heapscape_test_support heapscape_recorder nlohmann_json::nlohmann_json)
add_dependencies(heapscape-bench heapscape)
add_dependencies(heapscape-bench hsmalloc hsslab samples)
heapscape_expose(heapscape-bench PRIVATE allocator)
add_dependencies(heapscape-bench hsmalloc-instrumented recorded_programs)
heapscape_expose(heapscape-bench PRIVATE recorder/probe)
heapscape_expose(heapscape-bench PRIVATE recorder/system)
heapscape_precompiled(heapscape-bench optimised)

foreach(name aligned_churn backlog block_cache burst_then_idle certificate_leak copied_names forked_workers
        growing_buffer huge_pages idle_then_shutdown missed_unmap moving_threshold parked_threads shared_buffers
        sparse_buffers top_pin untouched_reserve)
    add_dependencies(heapscape-bench case-${name})
endforeach()

add_library(bench-periodic-trim MODULE programs/periodic_trim.c)
heapscape_strict(bench-periodic-trim)
target_link_libraries(bench-periodic-trim PRIVATE Threads::Threads)
add_dependencies(heapscape-bench bench-periodic-trim)

foreach(name busy_threads stepped_calls)
    add_executable(bench-${name} programs/${name}.c)
    heapscape_strict(bench-${name})
    target_link_libraries(bench-${name} PRIVATE Threads::Threads)
    set_target_properties(bench-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    add_dependencies(heapscape-bench bench-${name})
endforeach()
