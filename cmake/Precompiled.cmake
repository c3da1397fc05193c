# Parsing the standard library, fmt, Qt and GoogleTest is half of the time of a build, so it is done once for
# each set of headers. A precompiled header serves only code that is optimised as it was. Code that waits for
# the user, the kernel or a library is left unoptimised, and compiles three times as fast.
#
# No header of ours is among them, so they never go stale. Most of the remaining time goes to instantiating the
# same templates in file after file, so the files of a target are compiled several at a time. Names that are
# private to a file must therefore differ within its folder.

function(heapscape_header_set name)
    cmake_parse_arguments(PARSE_ARGV 1 its "" "" "OPTIONS;LIBRARIES;HEADERS")
    set(target heapscape_headers_${name})
    file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.cpp CONTENT "")
    add_library(${target} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/empty.cpp)
    heapscape_sanitize(${target})
    target_compile_options(${target} PRIVATE ${its_OPTIONS})
    set_target_properties(${target} PROPERTIES HEAPSCAPE_OPTIONS "${its_OPTIONS}")
    target_link_libraries(${target} PRIVATE fmt::fmt tsl::robin_map ${its_LIBRARIES})
    if(HEAPSCAPE_PRECOMPILE)
        target_precompile_headers(${target} PRIVATE
            <algorithm> <array> <atomic> <cmath> <filesystem> <functional> <map> <memory> <mutex> <optional> <set>
            <span> <string> <thread> <vector> <fmt/format.h> <tsl/robin_map.h> ${its_HEADERS})
    endif()
endfunction()

function(heapscape_precompiled target name)
    get_target_property(options heapscape_headers_${name} HEAPSCAPE_OPTIONS)
    if(options)
        target_compile_options(${target} PRIVATE ${options})
    endif()
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 13)
    # To GCC a source file that is included is a header, and it misjudges bounds in precompiled ones.
    target_compile_options(${target} PRIVATE "$<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage;-Wno-array-bounds>")
    if(HEAPSCAPE_PRECOMPILE)
        # Programs are otherwise compiled with -fPIE, and libraries with -fPIC.
        set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
        target_compile_options(${target} PRIVATE -fPIC $<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>)
        target_precompile_headers(${target} REUSE_FROM heapscape_headers_${name})
    endif()
endfunction()

heapscape_header_set(optimised)
heapscape_header_set(unoptimised OPTIONS -O0)
if(Qt6_FOUND)
    heapscape_header_set(widgets OPTIONS -O0 -DQT_NO_KEYWORDS LIBRARIES Qt6::Widgets HEADERS <QPainter> <QWidget> <QApplication> <QLabel>
        <QBoxLayout> <QMouseEvent> <QTimer> <QAbstractItemView>)
    heapscape_header_set(painting OPTIONS -O1 LIBRARIES Qt6::Gui HEADERS <QPainter> <QImage> <QPainterPath>)
endif()
