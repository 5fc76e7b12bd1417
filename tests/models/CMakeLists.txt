# Modelled adapters. The harness comes first, since it defines verbena_add_model().
add_subdirectory(harness)

file(GLOB model_lists CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/*/CMakeLists.txt)
list(FILTER model_lists EXCLUDE REGEX "/harness/CMakeLists.txt$")
foreach(model_list IN LISTS model_lists)
  cmake_path(GET model_list PARENT_PATH model_folder)
  add_subdirectory(${model_folder})
endforeach()
