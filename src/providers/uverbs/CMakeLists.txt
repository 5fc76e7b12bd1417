# The channel to the kernel, which the kernel providers share.
add_library(verbena_uverbs STATIC
  encoder.cpp
  events.cpp
  handle.cpp
  kernel_context.cpp
  kernel_device.cpp
  kernel_objects.cpp
  kernel_queue_pair.cpp
  kernel_queues.cpp
  netlink.cpp
  node.cpp
  sysfs.cpp
)
target_link_libraries(verbena_uverbs PUBLIC verbena_core)
