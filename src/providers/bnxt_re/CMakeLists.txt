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
# One load of two fields that the caller has just stored separately waits for both to reach the cache.
target_compile_options(verbena_bnxt_re PRIVATE -fno-tree-slp-vectorize)
