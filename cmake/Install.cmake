# What `cmake --install` puts where. Every path is relative to the prefix, and every file finds the
# others relative to itself, so an installation can be moved.

include(CMakePackageConfigHelpers)

# Not the system's library directory, whatever it is called: ours must never shadow what is there.
set(private_directory lib/verbena)
set(package_directory lib/cmake/Verbena)
set(packaging ${PROJECT_SOURCE_DIR}/packaging)
set(generated ${PROJECT_BINARY_DIR}/packaging)

install(TARGETS verbena EXPORT Verbena DESTINATION bin)
install(TARGETS verbena-demo DESTINATION ${private_directory})
install(DIRECTORY include/ DESTINATION include)

get_target_property(preloaded verbena_preloads MANUALLY_ADDED_DEPENDENCIES)
foreach(target IN LISTS preloaded)
  if(TARGET Verbena::${target})
    install(TARGETS ${target} EXPORT Verbena DESTINATION ${private_directory}
            INCLUDES DESTINATION include)
  else()
    install(TARGETS ${target} DESTINATION ${private_directory})
  endif()
  if(NOT target STREQUAL verbena-shim)
    string(REGEX REPLACE "^verbena_" "" name ${target})
    install(FILES ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libverbena-${name}.so
            DESTINATION ${private_directory})
  endif()
endforeach()
set_target_properties(verbena-demo rdmacm PROPERTIES INSTALL_RPATH $ORIGIN)

install(EXPORT Verbena NAMESPACE Verbena:: FILE VerbenaConfig.cmake DESTINATION ${package_directory})
write_basic_package_version_file(${generated}/VerbenaConfigVersion.cmake
  COMPATIBILITY SameMajorVersion)
install(FILES ${generated}/VerbenaConfigVersion.cmake DESTINATION ${package_directory})
configure_file(${packaging}/verbena.pc.in ${generated}/verbena.pc @ONLY)
install(FILES ${generated}/verbena.pc DESTINATION share/pkgconfig)

install(DIRECTORY man/ DESTINATION share/man/man3 FILES_MATCHING PATTERN *.3)
# The commands and options in verbena.1 are those that the built command lists.
if(NOT CMAKE_CROSSCOMPILING)
  install(CODE "
    include([[${packaging}/ManPage.cmake]])
    verbena_write_man_page([[$<TARGET_FILE:verbena>]] [[${PROJECT_SOURCE_DIR}/man/verbena.1.in]]
                           [[${generated}/verbena.1]])")
  install(FILES ${generated}/verbena.1 DESTINATION share/man/man1)
endif()

install(FILES ${packaging}/completion.bash DESTINATION share/bash-completion/completions
        RENAME verbena)
install(FILES ${packaging}/completion.zsh DESTINATION share/zsh/site-functions RENAME _verbena)
# Debian's zsh looks only here under /usr.
install(FILES ${packaging}/completion.zsh DESTINATION share/zsh/vendor-completions RENAME _verbena)

install(FILES README.md CONTRIBUTING.md LICENSE DESTINATION share/doc/verbena)
# The manual links to the other two.
install(DIRECTORY docs examples man DESTINATION share/doc/verbena)
# These are compiled in, so their notices go with us.
foreach(package libcli11-dev libdeflate-dev libexpected-dev libfmt-dev libtomlplusplus-dev)
  file(REAL_PATH /usr/share/doc/${package}/copyright notice)
  install(FILES ${notice} DESTINATION share/doc/verbena/notices RENAME ${package} OPTIONAL)
endforeach()
