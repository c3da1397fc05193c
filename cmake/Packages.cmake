# `cpack` makes two Debian packages, and a tarball for containers. PackageKind.cmake has what differs.

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_LIST_DIR}/PackageKind.cmake)
set(CPACK_PACKAGE_NAME heapscape)
set(CPACK_PACKAGE_FILE_NAME heapscape-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
if(NOT HEAPSCAPE_PLATFORM)
    # Without a toolchain of cmake/toolchains it needs this machine's C library, and its name says so.
    execute_process(COMMAND getconf GNU_LIBC_VERSION OUTPUT_VARIABLE libc OUTPUT_STRIP_TRAILING_WHITESPACE)
    string(REPLACE " " "" libc "${libc}")
    string(APPEND CPACK_PACKAGE_FILE_NAME -${libc})
endif()
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_CONTACT "The Heapscape project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "allocation trace recorder and heap visualizer")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_COMPONENTS_ALL base)
if(TARGET heapscape-viewer)
    list(APPEND CPACK_COMPONENTS_ALL viewer)
endif()

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)

set(CPACK_DEBIAN_BASE_PACKAGE_NAME heapscape)
set(CPACK_DEBIAN_BASE_PACKAGE_SUGGESTS
    "heapscape-viewer, libjemalloc2, libtcmalloc-minimal4, libmimalloc2.0 | libmimalloc3, libtbbmalloc2")
set(CPACK_DEBIAN_BASE_DESCRIPTION
    "Records every allocation of a program, explains its resident memory, and\nreplays the trace on other allocators. Includes hsmalloc and hsslab.")

set(CPACK_DEBIAN_VIEWER_PACKAGE_NAME heapscape-viewer)
set(CPACK_DEBIAN_VIEWER_PACKAGE_DEPENDS "heapscape (= ${PROJECT_VERSION}), qt6-qpa-plugins, fonts-dejavu-core")
set(CPACK_DEBIAN_VIEWER_DESCRIPTION "The window and the pictures: `heapscape view` and `heapscape graph`.")

include(CPack)
