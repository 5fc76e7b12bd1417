# Builds lib<vendor>.so.1, as the target verbena_<vendor>, from the functions in <vendor>.txt.
#
# A program names a version with each import, and the loader insists that the library defines it.
# But an unversioned function satisfies an import of any version. So the versions are empty nodes,
# more of them than have been released, and one library serves programs of every age.
function(verbena_add_stand_in vendor)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" EXTRA_VERSIONS)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${vendor}.txt)

  set(source "#include \"compat/stand_in.h\"\n")
  file(STRINGS ${vendor}.txt rows REGEX "^[^#]")
  foreach(row IN LISTS rows)
    string(REPLACE " " ";" fields "${row}")
    list(POP_FRONT fields name result version)
    string(APPEND source "RETURNS_${result}(${name})\n")
    if(version)
      string(APPEND functions_at_${version} "${name}; ")
    endif()
  endforeach()

  string(TOUPPER ${vendor} prefix)
  set(versions ${arg_EXTRA_VERSIONS})
  foreach(minor RANGE 59)
    list(APPEND versions ${prefix}_1.${minor})
  endforeach()
  set(script "")
  foreach(version IN LISTS versions)
    string(APPEND script "${version} { ${functions_at_${version}}};\n")
  endforeach()

  set(stem ${CMAKE_CURRENT_BINARY_DIR}/${vendor})
  file(CONFIGURE OUTPUT ${stem}.c CONTENT "${source}")
  file(CONFIGURE OUTPUT ${stem}.map CONTENT "${script}")
  add_library(verbena_${vendor} SHARED ${stem}.c)
  target_include_directories(verbena_${vendor} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_options(verbena_${vendor} PRIVATE "LINKER:--version-script=${stem}.map")
  set_target_properties(verbena_${vendor} PROPERTIES
    OUTPUT_NAME ${vendor} SOVERSION 1 LINK_DEPENDS ${stem}.map)
endfunction()
