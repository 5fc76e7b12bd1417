add_library(verbena_wire STATIC
  grh.cpp
)
target_include_directories(verbena_wire PUBLIC ${PROJECT_SOURCE_DIR}/src)
