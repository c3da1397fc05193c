# The programs that are inspected. Without built-ins, so every call is made.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/inspected)
add_compile_options(-O1 -g -fno-builtin -w)
add_compile_definitions(_GNU_SOURCE)
add_custom_target(inspected_programs)

# Targets have a prefix, to keep clear of other folders'; the files do not.
function(inspected name source)
    add_executable(inspected_${name} ${source})
    set_target_properties(inspected_${name} PROPERTIES OUTPUT_NAME ${name})
    add_dependencies(inspected_programs inspected_${name})
endfunction()

file(GLOB sources CONFIGURE_DEPENDS *.c *.cpp)
foreach(source ${sources})
    cmake_path(GET source STEM name)
    if(name MATCHES "_library$")
        add_library(inspected_${name} MODULE ${source})
        set_target_properties(inspected_${name} PROPERTIES OUTPUT_NAME ${name} PREFIX ""
            LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
        add_dependencies(inspected_programs inspected_${name})
    else()
        inspected(${name} ${source})
    endif()
endforeach()
target_link_libraries(inspected_witness PRIVATE m)

inspected(listed_heap_static listed_heap.c)
target_link_options(inspected_listed_heap_static PRIVATE -static -s)

inspected(listed_heap_with_jemalloc listed_heap.c)
target_link_libraries(inspected_listed_heap_with_jemalloc PRIVATE -l:libjemalloc_pic.a m)
target_link_options(inspected_listed_heap_with_jemalloc PRIVATE -s)

inspected(stripped_leaks planted_leaks.cpp)
target_link_options(inspected_stripped_leaks PRIVATE -s)
