# What the tests of the public verbs share, main() included.
add_library(verbena_test_support STATIC
  assertions.cpp
  buffer.cpp
  bytes.cpp
  clock.cpp
  connection.cpp
  device.cpp
  endpoint.cpp
  exchanges.cpp
  fork.cpp
  group.cpp
  main.cpp
  owned.cpp
  process.cpp
  procfs.cpp
  request.cpp
  require.cpp
  transports.cpp
  wait.cpp
  window.cpp
  xrc.cpp
)
target_include_directories(verbena_test_support PUBLIC
  ${PROJECT_SOURCE_DIR}/tests
  ${PROJECT_SOURCE_DIR}/include
)
target_link_libraries(verbena_test_support PUBLIC ibverbs GTest::gtest Threads::Threads)
# Optimising assertions takes far longer than running them.
target_compile_options(verbena_test_support INTERFACE -O0)
