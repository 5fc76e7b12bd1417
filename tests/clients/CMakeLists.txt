# Other people's programs run on the release library. They cannot load an instrumented one.
if(VERBENA_SANITIZE)
  return()
endif()

find_library(VERBENA_SYSTEM_ibverbs ibverbs REQUIRED)
foreach(sanitizer address thread)
  set(target threaded_program_${sanitizer})
  add_executable(${target} threaded_program.c)
  target_compile_options(${target} PRIVATE -fsanitize=${sanitizer})
  target_link_options(${target} PRIVATE -fsanitize=${sanitizer})
  target_link_libraries(${target} PRIVATE ${VERBENA_SYSTEM_ibverbs} Threads::Threads)
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF)
endforeach()

verbena_add_pytest(test_ibv_utils.py test_perftest.py test_pyverbs.py test_sanitized_program.py)
