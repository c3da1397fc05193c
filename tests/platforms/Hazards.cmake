# `platform_tests` is what ./run takes to another system: those of the recorder's and the inspection's tests that
# need little besides Heapscape, and the programs that they run.

add_executable(as-linux-4.18 platforms/as_linux_4_18.c)
heapscape_strict(as-linux-4.18)
add_custom_target(platform_tests)
add_dependencies(platform_tests as-linux-4.18)

# The given files of a folder's tests, its helpers, and the programs that link no other allocator.
function(heapscape_hazards folder programs)
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
    list(FILTER sources EXCLUDE REGEX "_test\\.cpp$")
    list(TRANSFORM ARGN REPLACE ".+" "${folder}/\\0_test.cpp")
    add_executable(${folder}_hazards EXCLUDE_FROM_ALL ${sources} ${ARGN})
    heapscape_precompiled(${folder}_hazards tests)
    get_target_property(libraries ${folder}_tests LINK_LIBRARIES)
    target_link_libraries(${folder}_hazards PRIVATE ${libraries})
    target_include_directories(${folder}_hazards PRIVATE $<TARGET_PROPERTY:${folder}_tests,INCLUDE_DIRECTORIES>)
    set_target_properties(${folder}_hazards PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    add_dependencies(platform_tests ${folder}_hazards)

    get_target_property(programs ${programs} MANUALLY_ADDED_DEPENDENCIES)
    foreach(program ${programs})
        get_target_property(libraries ${program} LINK_LIBRARIES)
        if(NOT libraries MATCHES "malloc|MALLOC|prefixed")
            add_dependencies(platform_tests ${program})
        endif()
    endforeach()
endfunction()

if(HEAPSCAPE_PLATFORM)
    heapscape_hazards(recorder recorded_programs
        attach calls late_children own_mappings processes sandboxes sudden_ends)
    heapscape_hazards(inspect inspected_programs glibc harmless)
    add_dependencies(platform_tests allocator-scenarios hsmalloc-checked hsslab-checked)
endif()
