# Errors and text: what programs that only call the verbs, like the demo, share with the library.
add_library(verbena_base STATIC
  json.cpp
  own_user.cpp
  parsing.cpp
  result.cpp
  spelling.cpp
  text.cpp
)
target_include_directories(verbena_base PUBLIC
  ${PROJECT_SOURCE_DIR}/src
  ${PROJECT_SOURCE_DIR}/include
)
target_compile_definitions(verbena_base PUBLIC VERBENA_VERSION="${PROJECT_VERSION}")
target_link_libraries(verbena_base PUBLIC tl::expected Threads::Threads)

# fmt's implementation is compiled once, into text.cpp; other files see only its declarations.
target_include_directories(verbena_base SYSTEM PUBLIC
  $<TARGET_PROPERTY:fmt::fmt-header-only,INTERFACE_INCLUDE_DIRECTORIES>)
set_source_files_properties(text.cpp PROPERTIES
  COMPILE_DEFINITIONS FMT_HEADER_ONLY
  SKIP_UNITY_BUILD_INCLUSION ON)

# What all devices share.
add_library(verbena_core STATIC
  address_handle.cpp
  address_space.cpp
  auditor.cpp
  completion_queue.cpp
  config.cpp
  context.cpp
  descriptions.cpp
  descriptor.cpp
  device.cpp
  domains.cpp
  explain.cpp
  futex.cpp
  gid_table.cpp
  kernel_records.cpp
  memory_region.cpp
  names.cpp
  object.cpp
  port.cpp
  posting.cpp
  profile.cpp
  profile_attributes.cpp
  profile_checks.cpp
  qp_creation.cpp
  qp_rules.cpp
  queue_pair.cpp
  rates.cpp
  request_batch.cpp
  shared_budget.cpp
  shared_receive_queue.cpp
  spin_lock.cpp
  sysfs.cpp
  user_memory.cpp
  write_signals.cpp
)
target_link_libraries(verbena_core PUBLIC verbena_base verbena_wire)
# Cancellation may unwind from any instruction of the wait there, so it must stay a frame of its own.
set_source_files_properties(futex.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -fno-lto)
