# Each fault, seen through plain verbs; and the language of rules.
add_executable(fault_test
  call_test.cpp
  connection_test.cpp
  device_test.cpp
  first_rule_test.cpp
  packet_test.cpp
  queue_test.cpp
  rule_test.cpp
  selector_test.cpp
  ../cm/ids.cpp
)
target_link_libraries(fault_test PRIVATE verbena_test_support verbena_fault rdmacm)
add_test(NAME faults.verbs COMMAND fault_test --gtest_brief=1)
set_tests_properties(faults.verbs PROPERTIES ENVIRONMENT VERBENA_LINK_LAYER=ethernet)

# These run other people's programs, which cannot load an instrumented library.
if(NOT VERBENA_SANITIZE)
  verbena_add_pytest(test_programs.py)
endif()
