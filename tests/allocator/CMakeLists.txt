heapscape_tests(allocator-tests)
heapscape_expose(allocator-tests PRIVATE allocator)

# The programs that the tests run with an allocator preloaded. They are never sanitized, since a
# sanitizer brings its own malloc.
function(allocator_test_program name)
    add_executable(${name} ${ARGN})
    heapscape_expose(${name} PRIVATE allocator)
    target_compile_options(${name} PRIVATE -O1 -fno-builtin -w)
    target_link_libraries(${name} PRIVATE Threads::Threads)
    add_dependencies(allocator-tests ${name})
endfunction()

file(GLOB scenarios CONFIGURE_DEPENDS scenarios/*.cpp)
allocator_test_program(allocator-scenarios ${scenarios})
target_compile_options(allocator-scenarios PRIVATE -fsized-deallocation)
allocator_test_program(allocator-own-operators programs/own_operators.cpp)
target_compile_options(allocator-own-operators PRIVATE -fsized-deallocation)
allocator_test_program(allocator-c-host programs/c_host.c)
add_library(allocator-plugin MODULE programs/plugin.cpp)

add_dependencies(allocator-tests allocator-plugin samples hsmalloc hsslab hsmalloc-checked hsslab-checked)
add_dependencies(allocator-tests heapscape hsmalloc-instrumented hsslab-instrumented)
