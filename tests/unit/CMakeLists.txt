# What needs no traffic: formats, rings, helper functions and the layout of the ABI.
add_executable(unit_tests
  crc32_test.cpp
  crowding_test.cpp
  event_queue_test.cpp
  fabric_test.cpp
  helpers_test.cpp
  pacer_test.cpp
  race_test.cpp
  ring_test.cpp
  roce_test.cpp
  store_chooser_test.cpp
  structure_size_test.cpp
  wire_test.cpp
)
target_compile_definitions(unit_tests PRIVATE VERBENA_TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data")
target_include_directories(unit_tests PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(unit_tests PRIVATE
  ibverbs verbena_link verbena_stats verbena_transport GTest::gmock_main)
add_test(NAME unit COMMAND unit_tests --gtest_brief=1)
