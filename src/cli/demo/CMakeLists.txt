# Two connected processes on the public verbs. The benchmarks use them too.
add_library(verbena_endpoint STATIC endpoint.cpp peer.cpp)
target_link_libraries(verbena_endpoint PUBLIC verbena_base ibverbs)

# An ordinary verbs program, which `verbena demo` starts as `verbena run` would.
add_executable(verbena-demo main.cpp)
target_link_libraries(verbena-demo PRIVATE verbena_endpoint)
set_target_properties(verbena-demo PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
