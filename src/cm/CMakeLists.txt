# The connection manager's protocol, which the tests also run on its own.
add_library(verbena_cm_protocol STATIC
  protocol/connection.cpp protocol/exchange.cpp protocol/refusal.cpp)
target_link_libraries(verbena_cm_protocol PUBLIC verbena_base verbena_wire)

add_library(verbena_cm STATIC
  address.cpp
  addrinfo.cpp
  channel.cpp
  event.cpp
  id.cpp
  id_address.cpp
  id_connection.cpp
  id_multicast.cpp
  id_queues.cpp
  services.cpp
  kernel/file.cpp
  kernel/kernel_id.cpp
  soft/backlog.cpp
  soft/cm_faults.cpp
  soft/handshake.cpp
  soft/manager.cpp
  soft/ports.cpp
  soft/qp_attributes.cpp
  soft/routes.cpp
  soft/soft_id.cpp
)
target_link_libraries(verbena_cm PUBLIC verbena_cm_protocol verbena_providers verbena_soft)
