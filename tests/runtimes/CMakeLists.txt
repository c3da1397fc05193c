heapscape_tests(runtimes_tests heapscape_recorder_symbols nlohmann_json::nlohmann_json)
add_dependencies(runtimes_tests heapscape)

add_executable(reuses-code programs/reuses_code.c)
add_dependencies(runtimes_tests reuses-code)
