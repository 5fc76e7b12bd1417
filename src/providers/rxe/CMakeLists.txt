add_library(verbena_rxe STATIC
  completion_queue.cpp
  provider.cpp
  queue_pair.cpp
  receiving.cpp
  ring.cpp
)
target_link_libraries(verbena_rxe PUBLIC verbena_uverbs)
