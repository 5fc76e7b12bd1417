# --net, between network namespaces. The Python tests make those, and run net_test among them.
add_executable(net_test
  crossing_test.cpp
  hosts.cpp
  load_test.cpp
  outbox_test.cpp
  shared_port_test.cpp
  stray_message_test.cpp
  untrusted_test.cpp
)
target_link_libraries(net_test PRIVATE verbena_test_support verbena_net verbena_stats rdmacm)

verbena_add_pytest(test_suite.py)
if(NOT VERBENA_SANITIZE)
  verbena_add_pytest(test_programs.py)
endif()
