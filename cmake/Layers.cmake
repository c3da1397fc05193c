# The source root is on nobody's include path. A target sees "FOLDER/x.h" only through a link that
# FOLDER's own targets export, so including against the folder order fails to compile.

# Lets TARGET, and what links it, include from FOLDER, such as formats or analysis/state.
function(heapscape_expose target scope folder)
    string(REPLACE "/" "." name ${folder})
    set(root ${PROJECT_BINARY_DIR}/include/${name}.d)
    cmake_path(GET folder PARENT_PATH parent)
    file(MAKE_DIRECTORY ${root}/${parent})
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${root}/${folder} SYMBOLIC)
    target_include_directories(${target} ${scope} $<BUILD_INTERFACE:${root}>)
endfunction()

function(heapscape_strict target)
    target_compile_options(${target} PRIVATE -Wall -Wextra -Wconversion $<$<BOOL:${HEAPSCAPE_WERROR}>:-Werror>)
    # It takes any reference that a function of temporaries returns for a reference into one.
    if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
        target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-Wno-dangling-reference>)
    endif()
endfunction()

function(heapscape_sanitize target)
    if(HEAPSCAPE_SANITIZE)
        target_compile_options(${target} PRIVATE -fsanitize=${HEAPSCAPE_SANITIZE} -fno-sanitize-recover=all)
        target_link_options(${target} PUBLIC -fsanitize=${HEAPSCAPE_SANITIZE})
    endif()
endfunction()

# A static library of ordinary code: the sources in FOLDER and below it, or the SOURCES given. HEADERS names
# its precompiled headers, and with them how far it is optimised; see Precompiled.cmake.
function(heapscape_library target folder)
    cmake_parse_arguments(PARSE_ARGV 2 its "" HEADERS SOURCES)
    if(NOT its_SOURCES)
        file(GLOB_RECURSE its_SOURCES CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cpp)
    endif()
    add_library(${target} STATIC ${its_SOURCES})
    heapscape_expose(${target} PUBLIC ${folder})
    heapscape_strict(${target})
    heapscape_sanitize(${target})
    heapscape_precompiled(${target} ${its_HEADERS})
endfunction()

# A library for each of the FOLDERS inside the current one, named like heapscape_analysis_state. Each sees
# those before it, and the first sees ABOVE. Those among UNOPTIMISED do nothing that takes time.
function(heapscape_layers)
    cmake_parse_arguments(PARSE_ARGV 0 its "" "" "ABOVE;FOLDERS;UNOPTIMISED")
    cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME top)
    set(before ${its_ABOVE})
    foreach(folder ${its_FOLDERS})
        set(headers optimised)
        if(folder IN_LIST its_UNOPTIMISED)
            set(headers unoptimised)
        endif()
        heapscape_library(heapscape_${top}_${folder} ${top}/${folder} HEADERS ${headers})
        target_link_libraries(heapscape_${top}_${folder} PUBLIC ${before})
        set(before heapscape_${top}_${folder})
    endforeach()
endfunction()

# Marks TARGET as code that runs inside someone else's process, which links libc alone. Without the
# default libraries any use of libstdc++ is a link error. Exceptions still pass through its frames.
function(heapscape_in_target target)
    heapscape_strict(${target})
    target_compile_options(${target} PRIVATE
        -fno-exceptions -fno-rtti -fno-threadsafe-statics -fasynchronous-unwind-tables
        -ftls-model=initial-exec -fvisibility=hidden -fno-plt)
    # In any kind of build: unoptimised, even std::string_view refers to libstdc++.
    target_compile_options(${target} PRIVATE $<$<NOT:$<CONFIG:Release>>:-O2>)
    target_link_options(${target} PRIVATE
        -nodefaultlibs LINKER:-z,defs LINKER:-z,now LINKER:-z,nodelete LINKER:--as-needed)
    target_link_libraries(${target} PRIVATE c $<$<NOT:$<BOOL:${HEAPSCAPE_GLIBC_IS_RECENT}>>:pthread> gcc)
endfunction()
