add_library(verbena_bnxt_re STATIC
  completion_queue.cpp
  context.cpp
  polling.cpp
  posting.cpp
  queue_pair.cpp
  toggle_page.cpp
  work_queue.cpp
)
target_link_libraries(verbena_bnxt_re PUBLIC verbena_uverbs)
