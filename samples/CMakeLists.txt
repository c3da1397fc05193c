# Each .c file is a program, built as build/samples/NAME.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/samples)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/samples)

add_custom_target(samples)
file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source ${sources})
    cmake_path(GET source STEM name)
    add_executable(sample-${name} ${source})
    set_target_properties(sample-${name} PROPERTIES OUTPUT_NAME ${name})
    heapscape_strict(sample-${name})
    # Every call must reach the allocator, and every function must show in a stack.
    target_compile_options(sample-${name} PRIVATE
        -g -fno-builtin-malloc -fno-builtin-free -fno-optimize-sibling-calls)
    target_compile_definitions(sample-${name} PRIVATE _GNU_SOURCE)
    target_link_libraries(sample-${name} PRIVATE Threads::Threads heapscape_probe_header)
    add_dependencies(samples sample-${name})
endforeach()

# The viewer's start page offers this one, in an installation too.
add_custom_command(TARGET sample-fragment POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:sample-fragment> ${HEAPSCAPE_PRIVATE_DIRECTORY}/fragment)
