# Runs at install time: copies every library that ${program} needs, other than glibc's, with its licence.

file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${program} RESOLVED_DEPENDENCIES_VAR libraries
    PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread)\\.so")
set(folder ${CMAKE_INSTALL_PREFIX}/lib/heapscape/bundled)
foreach(library ${libraries})
    cmake_path(GET library FILENAME name)
    file(REAL_PATH ${library} real)
    file(INSTALL ${real} DESTINATION ${folder} RENAME ${name})

    cmake_path(GET real FILENAME real_name)
    execute_process(COMMAND dpkg-query --search "*-linux-gnu/${real_name}" OUTPUT_VARIABLE owner ERROR_QUIET)
    string(REGEX MATCH "^[^:]+" package "${owner}")
    if(EXISTS /usr/share/doc/${package}/copyright)
        file(INSTALL /usr/share/doc/${package}/copyright DESTINATION ${folder} RENAME ${name}.copyright)
    else()
        message(WARNING "No licence was found for ${name}: add it before you pass the tarball on")
    endif()
endforeach()
