add_library(verbena_net STATIC
  inbox.cpp
  interfaces.cpp
  outbox.cpp
  port.cpp
  sockets.cpp
  steering.cpp
  transmitter.cpp
)
target_link_libraries(verbena_net PUBLIC verbena_capture verbena_link verbena_stats)
