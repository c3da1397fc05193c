file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
heapscape_library(heapscape_analysis analysis ${sources})
target_link_libraries(heapscape_analysis PUBLIC heapscape_formats PRIVATE PkgConfig::zstd)
