# Moves staged files to where Debian expects them.

set(share ${CPACK_TEMPORARY_INSTALL_DIRECTORY}/base/usr/share)
file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
file(COPY_FILE ${share}/doc/heapscape/LICENSE ${share}/doc/heapscape/copyright)

file(GLOB pages ${share}/man/man1/*.1)
execute_process(COMMAND gzip -9n ${pages} COMMAND_ERROR_IS_FATAL ANY)

set(viewer_share ${CPACK_TEMPORARY_INSTALL_DIRECTORY}/viewer/usr/share)
if(EXISTS ${viewer_share})
    file(COPY ${share}/doc/heapscape/copyright DESTINATION ${viewer_share}/doc/heapscape-viewer)
endif()
