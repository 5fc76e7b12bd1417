add_executable(options_test options_test.cpp)
target_link_libraries(options_test PRIVATE verbena_base GTest::gmock_main)
add_test(NAME cli.options COMMAND options_test)

verbena_add_pytest(test_install_packages.py test_usage.py)
