# The probe again, without libc and without what depends on being preloaded. attach/implant_file.cpp loads it.
file(GLOB own CONFIGURE_DEPENDS *.cpp)
file(GLOB shared CONFIGURE_DEPENDS ../probe/*.cpp)
list(FILTER shared EXCLUDE REGEX
    "/(cloning|displaced|environment|exec|loaded_objects|mappings|modules|musl_programs|object_table|preloaded|public_calls|redirect|sandbox|threads)\\.cpp$")
add_library(heapscape-implant MODULE ${own} ${shared} ../shim/glibc.cpp)
foreach(folder probe shim implant)
    heapscape_expose(heapscape-implant PRIVATE recorder/${folder})
endforeach()
heapscape_strict(heapscape-implant)
target_link_libraries(heapscape-implant PRIVATE heapscape_event heapscape_machine_inside gcc)
target_compile_definitions(heapscape-implant PRIVATE HEAPSCAPE_IMPLANT)
# Always optimised: some hooks must end in a jump.
target_compile_options(heapscape-implant PRIVATE -O2
    -fno-exceptions -fno-rtti -fno-threadsafe-statics -fasynchronous-unwind-tables -fvisibility=hidden
    -ftls-model=local-dynamic -fno-stack-protector -U_FORTIFY_SOURCE -U_GLIBCXX_ASSERTIONS
    -ffunction-sections -fdata-sections)
# Or the compiler would turn the loop in memset into a call of memset.
set_source_files_properties(c_library.cpp PROPERTIES COMPILE_OPTIONS -fno-builtin)
target_link_options(heapscape-implant PRIVATE -nostdlib LINKER:-z,defs LINKER:-z,norelro LINKER:-Bsymbolic
    LINKER:--gc-sections LINKER:--build-id LINKER:--entry=implantDirectory
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(heapscape-implant PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${HEAPSCAPE_PRIVATE_DIRECTORY})
