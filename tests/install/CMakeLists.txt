# tests/install/run builds this against an installation. It is listed so that clang-tidy knows its flags.
add_library(install-consumer OBJECT EXCLUDE_FROM_ALL consumer.c)
target_include_directories(install-consumer PRIVATE ${PROJECT_SOURCE_DIR}/allocator)
target_link_libraries(install-consumer PRIVATE heapscape_probe_header)
