# Other users, other builds, and the limits that no other folder reaches. test_limits.py runs the
# costly ones.
add_executable(boundary_test
  build_test.cpp
  limit_test.cpp
  mock_peer.cpp
  object_limit_test.cpp
  user_test.cpp
  ../cm/ids.cpp
  ../net/hosts.cpp
)
target_link_libraries(boundary_test PRIVATE verbena_test_support verbena_fault rdmacm)
# The loader ignores $ORIGIN for a setuid program, which one test runs this as.
set_target_properties(boundary_test PROPERTIES BUILD_RPATH $<TARGET_FILE_DIR:ibverbs>)
add_test(NAME boundaries.verbs COMMAND boundary_test --gtest_brief=1 --gtest_filter=-Costly*)

# These run other people's programs, which cannot load an instrumented library.
if(NOT VERBENA_SANITIZE)
  verbena_add_pytest(test_command.py test_limits.py)
endif()
