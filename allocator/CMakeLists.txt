# Each allocator is common/ and its own folder, in up to three variants:
#   libNAME.so               plain: knows no other folder
#   libNAME-instrumented.so  reports to the recorder's probe
#   libNAME-checked.so       asserts its invariants; built with the tests

function(heapscape_allocator_code target variant)
    heapscape_in_target(${target})
    heapscape_expose(${target} PRIVATE allocator)
    # Without -fno-builtin-malloc the compiler may turn an allocator's own code into calls of it.
    target_compile_options(${target} PRIVATE -fno-builtin-malloc -fsized-deallocation -falign-functions=32)
    target_compile_definitions(${target} PRIVATE HEAPSCAPE_VERSION="${PROJECT_VERSION}")
    if(variant STREQUAL "-instrumented")
        target_compile_definitions(${target} PRIVATE HEAPSCAPE_INSTRUMENTED)
        target_link_libraries(${target} PRIVATE heapscape_probe)
    elseif(variant STREQUAL "-checked")
        target_compile_definitions(${target} PRIVATE HEAPSCAPE_CHECKED)
    endif()
endfunction()

function(heapscape_allocators variant)
    file(GLOB common CONFIGURE_DEPENDS common/*.cpp)
    if(variant STREQUAL "-instrumented")
        list(APPEND common instrumented/probe_observer.cpp)
    endif()
    add_library(allocator_common${variant} OBJECT ${common})
    heapscape_allocator_code(allocator_common${variant} "${variant}")

    set(names hsmalloc hsslab)
    set(folders arena slab)
    foreach(name folder IN ZIP_LISTS names folders)
        file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
        add_library(${name}${variant} SHARED ${sources} $<TARGET_OBJECTS:allocator_common${variant}>)
        heapscape_allocator_code(${name}${variant} "${variant}")
        if(variant)
            set_target_properties(${name}${variant} PROPERTIES
                LIBRARY_OUTPUT_DIRECTORY ${HEAPSCAPE_PRIVATE_DIRECTORY})
        endif()
    endforeach()
endfunction()

heapscape_allocators("")
heapscape_allocators(-instrumented)
if(HEAPSCAPE_TESTS)
    heapscape_allocators(-checked)
endif()
