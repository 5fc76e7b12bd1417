add_library(verbena_fault STATIC
  calls.cpp
  control.cpp
  control_server.cpp
  rule.cpp
  rule_set.cpp
  rule_set_devices.cpp
  running_rule.cpp
  values.cpp
)
target_link_libraries(verbena_fault PUBLIC verbena_stats)
