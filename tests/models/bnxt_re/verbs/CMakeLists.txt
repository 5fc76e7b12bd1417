add_executable(bnxt_re_test failure_test.cpp refusal_test.cpp traffic_test.cpp)
# The program finds the model by name, so the linker sees no use of it.
target_link_options(bnxt_re_test PRIVATE LINKER:--no-as-needed)
target_link_libraries(bnxt_re_test PRIVATE model_bnxt_re model_loop GTest::gmock_main)
foreach(chip first p5 p7)
  add_test(NAME bnxt_re.${chip} COMMAND bnxt_re_test --gtest_brief=1)
  set_tests_properties(bnxt_re.${chip} PROPERTIES
    ENVIRONMENT "MODEL_CHIP=${chip};VERBENA_DEVICES=kernel;VERBENA_QUIET=1")
endforeach()
