# One program has all the fuzz targets. With the fuzz preset it is a libFuzzer program, and in any
# other build it replays the corpus.
if(VERBENA_SANITIZE MATCHES thread)
  return()  # It has one thread.
endif()

add_executable(fuzz_targets
  cm_program.cpp
  cm_target.cpp
  faults_target.cpp
  file_targets.cpp
  forger.cpp
  guarded_memory.cpp
  handshake_target.cpp
  machine.cpp
  machine_network.cpp
  main.cpp
  program.cpp
  ring_peer.cpp
  roce_peer.cpp
  traffic.cpp
  traffic_targets.cpp
  # Not the whole library, which has a main() and needs GoogleTest.
  ../support/connection.cpp
  ../support/require.cpp
)
target_include_directories(fuzz_targets PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(fuzz_targets PRIVATE
  rdmacm verbena_link verbena_settings verbena_stats ${CMAKE_DL_LIBS})
target_compile_options(fuzz_targets PRIVATE -O0 -U_FORTIFY_SOURCE)

if(VERBENA_SANITIZE MATCHES fuzzer)
  # Only the product's branches guide the search.
  target_compile_options(fuzz_targets PRIVATE -O1 -fno-sanitize=fuzzer-no-link)
  target_compile_definitions(fuzz_targets PRIVATE VERBENA_LIBFUZZER)
  target_link_options(fuzz_targets PRIVATE -fsanitize=fuzzer)
  return()
endif()

foreach(target cm config devinfo faults handshake ring roce snapshot watched)
  add_test(NAME fuzz.${target} COMMAND fuzz_targets ${CMAKE_CURRENT_SOURCE_DIR}/corpus/${target})
  set_tests_properties(fuzz.${target} PROPERTIES ENVIRONMENT FUZZ_TARGET=${target})
endforeach()
