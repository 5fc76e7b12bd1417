add_library(verbena_transport STATIC
  key_table.cpp
  receive_queue.cpp
  requester.cpp
  responder.cpp
  send_queue.cpp
)
target_link_libraries(verbena_transport PUBLIC verbena_core verbena_stats)
