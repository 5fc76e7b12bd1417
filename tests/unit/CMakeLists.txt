# What needs no device: formats, and the library's helper functions.
add_executable(unit_tests helpers_test.cpp wire_test.cpp)
target_include_directories(unit_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(unit_tests PRIVATE ibverbs verbena_wire GTest::gmock_main)
gtest_discover_tests(unit_tests TEST_PREFIX unit. DISCOVERY_MODE PRE_TEST)
