add_library(verbena_cxgb4 STATIC
  completion_queue.cpp
  doorbell.cpp
  failures.cpp
  polling.cpp
  posting.cpp
  provider.cpp
  queue_pair.cpp
  rings.cpp
)
target_link_libraries(verbena_cxgb4 PUBLIC verbena_uverbs)
