heapscape_layers(ABOVE heapscape_formats FOLDERS base state resident index heap sites history explain map compare sql)
target_link_libraries(heapscape_analysis_index PRIVATE PkgConfig::zstd)
target_link_libraries(heapscape_analysis_explain PRIVATE nlohmann_json::nlohmann_json)
add_library(heapscape_analysis ALIAS heapscape_analysis_sql)

# It mostly puts figures into words, and JSON is slow to optimise.
target_compile_options(heapscape_analysis_explain PRIVATE $<$<CONFIG:Release>:-Og>)
# Newer compilers take no precompiled header that was optimised otherwise.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
    set_target_properties(heapscape_analysis_explain PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
endif()
