heapscape_library(heapscape_paint viewer/paint HEADERS painting)
target_link_libraries(heapscape_paint PUBLIC heapscape_analysis Qt6::Gui PRIVATE Qt6::Svg)

heapscape_library(heapscape_ui viewer/ui HEADERS widgets)
target_link_libraries(heapscape_ui PUBLIC heapscape_paint Qt6::Widgets PRIVATE heapscape_replay heapscape_recorder_system)

add_executable(heapscape-viewer main.cpp)
heapscape_strict(heapscape-viewer)
heapscape_sanitize(heapscape-viewer)
heapscape_precompiled(heapscape-viewer widgets)
target_link_libraries(heapscape-viewer PRIVATE heapscape_ui)
