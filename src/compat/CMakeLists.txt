# What `verbena run` preloads, so that programs get our libraries however they look for them.
# Linking this target gives the list as VERBENA_PRELOADS, and builds all that is on it.
add_library(verbena_preloads INTERFACE)
set(preloads "")

# Preloads `target` under a name that only we use. Its real name would be looked for in the
# program's DT_RPATH first, and a full path cannot be preloaded if it holds a space.
macro(verbena_preload name target)
  file(MAKE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
  file(CREATE_LINK lib${name}.so.1 ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libverbena-${name}.so SYMBOLIC)
  list(APPEND preloads libverbena-${name}.so)
  if(TARGET ${target})
    add_dependencies(verbena_preloads ${target})
  endif()
endmacro()

include(StandIn.cmake)
verbena_add_stand_in(mlx5 EXTRA_VERSIONS MLX5_1.25.1)
verbena_add_stand_in(efa)
verbena_add_stand_in(hns)

verbena_preload(ibverbs ibverbs)
foreach(vendor mlx5 efa hns)
  verbena_preload(${vendor} verbena_${vendor})
endforeach()

# The shim needs the unversioned names, which ties them to our copies before the program can dlopen
# them through its own DT_RPATH. A linker records a library's soname, so the shim is linked against
# empty libraries whose sonames are those names.
add_library(verbena-shim SHARED shim.c)
foreach(name ibverbs mlx5)
  add_library(verbena_${name}_name SHARED shim.c)
  set_target_properties(verbena_${name}_name PROPERTIES
    OUTPUT_NAME ${name}
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/names)
  target_link_libraries(verbena-shim PRIVATE verbena_${name}_name)
endforeach()
target_link_options(verbena-shim PRIVATE LINKER:--no-as-needed,--enable-new-dtags)
set_target_properties(verbena-shim PROPERTIES INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
list(APPEND preloads libverbena-shim.so)
add_dependencies(verbena_preloads verbena-shim)

list(JOIN preloads : preloads)
target_compile_definitions(verbena_preloads INTERFACE VERBENA_PRELOADS="${preloads}")
