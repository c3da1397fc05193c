file(GLOB sources CONFIGURE_DEPENDS paint/*.cpp)
heapscape_library(heapscape_paint viewer ${sources})
target_link_libraries(heapscape_paint PUBLIC heapscape_analysis Qt6::Gui PRIVATE Qt6::Svg)

file(GLOB sources CONFIGURE_DEPENDS ui/*.cpp)
heapscape_library(heapscape_ui viewer ${sources})
target_link_libraries(heapscape_ui PUBLIC heapscape_paint Qt6::Widgets)
# Widgets spend their time inside Qt, and compile much faster unoptimised.
target_compile_options(heapscape_ui PRIVATE -O0)

add_executable(heapscape-viewer main.cpp)
heapscape_strict(heapscape-viewer)
heapscape_sanitize(heapscape-viewer)
target_compile_options(heapscape-viewer PRIVATE -O0)
target_link_libraries(heapscape-viewer PRIVATE heapscape_ui)
