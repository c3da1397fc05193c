# What `cmake --install` copies. No file names the prefix, so an installation can be moved. The folders are
# bin, lib, include and share on every system, because the programs find their libraries in ../lib.
#
# Components: `base` needs no Qt, `viewer` is the rest, and `bundled` is for the tarball alone.

include(CMakePackageConfigHelpers)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME base)

install(TARGETS heapscape DESTINATION bin)
install(TARGETS heapscape-shim heapscape-player hsmalloc-instrumented hsslab-instrumented DESTINATION lib/heapscape)
if(HEAPSCAPE_PATCHES_CODE)
    install(TARGETS heapscape-implant DESTINATION lib/heapscape)
endif()
install(DIRECTORY ${PROJECT_BINARY_DIR}/share/ DESTINATION share)
install(FILES README.md LICENSE DESTINATION share/doc/heapscape)
install(DIRECTORY docs DESTINATION share/doc/heapscape PATTERN *.sh EXCLUDE)
install(FILES samples/service.c samples/sample.h DESTINATION share/doc/heapscape/samples)
# These are compiled into `heapscape`, so their terms go with it.
set(in_debian libcli11-dev libfmt-dev nlohmann-json3-dev robin-map-dev)
set(in_toolchain cli11 fmt nlohmann_json tsl_robin_map)
foreach(package name IN ZIP_LISTS in_debian in_toolchain)
    if(HEAPSCAPE_PLATFORM)
        install(FILES ${HEAPSCAPE_LIBRARIES}/licences/${name}
            DESTINATION share/doc/heapscape/third-party RENAME ${name}.copyright)
    else()
        file(REAL_PATH /usr/share/doc/${package}/copyright terms)
        install(FILES ${terms} DESTINATION share/doc/heapscape/third-party RENAME ${package}.copyright OPTIONAL)
    endif()
endforeach()

# For programs that link an allocator or report to the probe.
install(FILES allocator/hsmalloc.h DESTINATION include)
install(DIRECTORY recorder/include/heapscape DESTINATION include)
set_target_properties(heapscape_probe_header PROPERTIES EXPORT_NAME probe)
install(TARGETS hsmalloc hsslab heapscape_probe_header EXPORT Heapscape
    LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(EXPORT Heapscape FILE HeapscapeConfig.cmake NAMESPACE Heapscape:: DESTINATION lib/cmake/Heapscape)
write_basic_package_version_file(HeapscapeConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/HeapscapeConfigVersion.cmake DESTINATION lib/cmake/Heapscape)

function(heapscape_pkg_config name description libs)
    configure_file(cmake/library.pc.in pkgconfig/${name}.pc @ONLY)
    install(FILES ${PROJECT_BINARY_DIR}/pkgconfig/${name}.pc DESTINATION lib/pkgconfig)
endfunction()
heapscape_pkg_config(hsmalloc "An allocator with arenas and thread caches" [[-L${prefix}/lib -lhsmalloc]])
heapscape_pkg_config(hsslab "A slab allocator with magazines" [[-L${prefix}/lib -lhsslab]])
heapscape_pkg_config(heapscape-probe "Reports a pool's allocations to Heapscape" "")

if(TARGET heapscape-viewer)
    install(TARGETS heapscape-viewer DESTINATION bin COMPONENT viewer)
    # As a plain file, so that it keeps its symbols where the rest is stripped.
    install(PROGRAMS ${HEAPSCAPE_PRIVATE_DIRECTORY}/fragment DESTINATION lib/heapscape COMPONENT viewer)
    install(FILES viewer/desktop/heapscape.desktop DESTINATION share/applications COMPONENT viewer)
    install(FILES viewer/desktop/heapscape.xml DESTINATION share/mime/packages COMPONENT viewer)
    install(FILES viewer/desktop/heapscape.svg DESTINATION share/icons/hicolor/scalable/apps COMPONENT viewer)
endif()

# `heapscape` prefers libraries in this folder, where there is one. RPATH, unlike RUNPATH, serves their own
# dependencies too; and unlike LD_LIBRARY_PATH, it does not reach the recorded program.
set_target_properties(heapscape PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/heapscape/bundled")
target_link_options(heapscape PRIVATE LINKER:--disable-new-dtags)
set(facts "set(program [[$<TARGET_FILE:heapscape>]])")
if(HEAPSCAPE_PLATFORM)
    string(APPEND facts "
        set(licences [[${HEAPSCAPE_LIBRARIES}/licences]])
        set(compiler [[${HEAPSCAPE_COMPILER}]])
        set(strip [[${CMAKE_STRIP}]])")
endif()
install(CODE "${facts}" SCRIPT cmake/Bundle.cmake COMPONENT bundled EXCLUDE_FROM_ALL)
