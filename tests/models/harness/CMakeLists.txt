# A model is called from inside a sanitizer's own mmap and open, so it is never instrumented.
add_library(model_harness OBJECT
  control.cpp event_file.cpp framing.cpp kernel.cpp memory.cpp pinning.cpp queue_commands.cpp
  sysfs.cpp system_calls.cpp)
target_include_directories(model_harness PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_compile_options(model_harness PUBLIC -fno-sanitize=all)
target_link_libraries(model_harness PUBLIC ${CMAKE_DL_LIBS})
# It defines symbols that the other files call by libc's names.
set_source_files_properties(system_calls.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# verbena_add_model(NAME SOURCE...) builds the target model_NAME, as models/libmodel_NAME.so.
function(verbena_add_model name)
  add_library(model_${name} SHARED ${ARGN})
  target_link_libraries(model_${name} PRIVATE model_harness)
  set_target_properties(model_${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/models)
endfunction()
