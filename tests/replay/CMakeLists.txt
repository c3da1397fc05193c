heapscape_tests(replay_tests heapscape_replay nlohmann_json::nlohmann_json)

add_library(wrong-allocator SHARED programs/wrong_allocator.c)
target_compile_options(wrong-allocator PRIVATE -fno-builtin)
add_executable(replay-forks programs/forks.c)
target_compile_options(replay-forks PRIVATE -fno-builtin)
add_dependencies(replay_tests heapscape samples hsmalloc hsslab wrong-allocator replay-forks)
