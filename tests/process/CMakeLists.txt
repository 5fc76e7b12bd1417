# Tests of the software device that need several processes, or a fresh one.
add_executable(process_test
  allocation_count.cpp
  cost_test.cpp
  death_test.cpp
  failure_test.cpp
  fork_test.cpp
  hosting_test.cpp
  scale_test.cpp
  settings_test.cpp
  sharing_test.cpp
  stderr_test.cpp
  system_call_count.cpp
  system_call_test.cpp
  transfer_test.cpp
)
target_link_libraries(process_test PRIVATE verbena_test_support)

foreach(link_layer ethernet infiniband)
  add_test(NAME process.${link_layer} COMMAND process_test)
  set_tests_properties(process.${link_layer} PROPERTIES
    ENVIRONMENT VERBENA_LINK_LAYER=${link_layer})
endforeach()
