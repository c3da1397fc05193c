# Builds against glibc 2.28 with what `tests/platforms/fetch-toolchain ${HEAPSCAPE_PLATFORM}` has fetched.
# Nothing is taken from this machine's own headers or libraries.

if(DEFINED ENV{HEAPSCAPE_TOOLS})
    set(tools $ENV{HEAPSCAPE_TOOLS})
elseif(DEFINED ENV{XDG_CACHE_HOME})
    set(tools $ENV{XDG_CACHE_HOME}/heapscape-tools)
else()
    set(tools $ENV{HOME}/.cache/heapscape-tools)
endif()
set(triple ${CMAKE_SYSTEM_PROCESSOR}-conda-linux-gnu)
set(HEAPSCAPE_COMPILER ${tools}/${HEAPSCAPE_PLATFORM}/compiler)
set(HEAPSCAPE_LIBRARIES ${tools}/${HEAPSCAPE_PLATFORM}/libraries)
if(NOT EXISTS ${HEAPSCAPE_COMPILER}/bin/${triple}-g++)
    message(FATAL_ERROR "${HEAPSCAPE_COMPILER} has no compiler: run tests/platforms/fetch-toolchain ${HEAPSCAPE_PLATFORM}")
endif()

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_C_COMPILER ${HEAPSCAPE_COMPILER}/bin/${triple}-gcc)
set(CMAKE_CXX_COMPILER ${HEAPSCAPE_COMPILER}/bin/${triple}-g++)
set(CMAKE_SYSROOT ${HEAPSCAPE_COMPILER}/${triple}/sysroot)

set(CMAKE_FIND_ROOT_PATH ${HEAPSCAPE_LIBRARIES})
set(CMAKE_PREFIX_PATH ${HEAPSCAPE_LIBRARIES})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(ENV{PKG_CONFIG_LIBDIR} ${HEAPSCAPE_LIBRARIES}/lib/pkgconfig)

# conda-forge's own specs would put the compiler's folder in every RPATH, where installing leaves it.
file(GLOB runtime ${HEAPSCAPE_COMPILER}/lib/gcc/${triple}/*)
foreach(kind EXE SHARED MODULE)
    set(CMAKE_${kind}_LINKER_FLAGS_INIT "-specs=${runtime}/builtin.specs -L${HEAPSCAPE_LIBRARIES}/lib")
    string(APPEND CMAKE_${kind}_LINKER_FLAGS_INIT " -Wl,-rpath-link,${HEAPSCAPE_LIBRARIES}/lib")
endforeach()
set(CMAKE_BUILD_RPATH ${HEAPSCAPE_LIBRARIES}/lib ${runtime})
