file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
heapscape_library(heapscape_commands cli ${sources})
target_link_libraries(heapscape_commands
    PUBLIC heapscape_analysis heapscape_recorder heapscape_replay PRIVATE nlohmann_json::nlohmann_json)

# A program made of the given sources and the subcommands.
function(heapscape_command_program target)
    add_executable(${target} ${ARGN})
    heapscape_strict(${target})
    heapscape_sanitize(${target})
    # They run once, and compile much faster unoptimised.
    target_compile_options(${target} PRIVATE -O0)
    target_link_libraries(${target} PRIVATE heapscape_commands)
endfunction()

heapscape_command_program(heapscape main.cpp)
target_link_libraries(heapscape PRIVATE CLI11::CLI11)

file(GLOB sources CONFIGURE_DEPENDS reference/*.cpp)
heapscape_command_program(heapscape-reference ${sources})
set_target_properties(heapscape-reference PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_custom_command(TARGET heapscape-reference POST_BUILD COMMAND heapscape-reference ${PROJECT_BINARY_DIR}/share)
