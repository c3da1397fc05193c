# The source root is on nobody's include path. A target sees "FOLDER/x.h" only through a link that
# FOLDER's own targets export, so including against the folder order fails to compile.

# Lets TARGET, and what links it, include from the top-level folder FOLDER.
function(heapscape_expose target scope folder)
    set(root ${PROJECT_BINARY_DIR}/include/${folder}.d)
    file(MAKE_DIRECTORY ${root})
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${root}/${folder} SYMBOLIC)
    target_include_directories(${target} ${scope} $<BUILD_INTERFACE:${root}>)
endfunction()

function(heapscape_strict target)
    target_compile_options(${target} PRIVATE -Wall -Wextra -Wconversion $<$<BOOL:${HEAPSCAPE_WERROR}>:-Werror>)
endfunction()

function(heapscape_sanitize target)
    if(HEAPSCAPE_SANITIZE)
        target_compile_options(${target} PRIVATE -fsanitize=${HEAPSCAPE_SANITIZE} -fno-sanitize-recover=all)
        target_link_options(${target} PUBLIC -fsanitize=${HEAPSCAPE_SANITIZE})
    endif()
endfunction()

# A static library of ordinary code in the top-level folder FOLDER; the other arguments are its sources.
function(heapscape_library target folder)
    add_library(${target} STATIC ${ARGN})
    heapscape_expose(${target} PUBLIC ${folder})
    heapscape_strict(${target})
    heapscape_sanitize(${target})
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
    target_link_libraries(${target} PRIVATE c gcc)
endfunction()
