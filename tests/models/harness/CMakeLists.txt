# A model is called from inside a sanitizer's own mmap and open, so it is never instrumented.
add_library(verbena_model_harness INTERFACE)
target_include_directories(verbena_model_harness INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/..)

# verbena_add_model(NAME SOURCE...) builds the target model_NAME, as models/libmodel_NAME.so.
function(verbena_add_model name)
  add_library(model_${name} SHARED ${ARGN})
  target_link_libraries(model_${name} PRIVATE verbena_model_harness)
  set_target_properties(model_${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/models)
endfunction()
