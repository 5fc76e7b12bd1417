# Options, configuration files and profiles: how they are read, and what a program meets under them.
add_executable(settings_test
  config_file_test.cpp
  devinfo_test.cpp
  options_test.cpp
  profile_test.cpp
  saved_file.cpp
)
target_compile_definitions(settings_test PRIVATE SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/samples")
target_link_libraries(settings_test PRIVATE verbena_test_support verbena_settings)
add_test(NAME settings.files COMMAND settings_test)

# A sanitizer's runtime cannot be preloaded into the ordinary programs that these tests start.
if(NOT VERBENA_SANITIZE)
  verbena_add_pytest(test_command.py)
endif()
