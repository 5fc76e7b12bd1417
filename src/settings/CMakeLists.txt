add_library(verbena_settings STATIC
  builtin_profiles.cpp
  config_file.cpp
  devinfo.cpp
  devinfo_line.cpp
  environment.cpp
  option.cpp
  options.cpp
  profile_loading.cpp
  profile_parsing.cpp
  text_file.cpp
  toml_document.cpp
)
target_link_libraries(verbena_settings PUBLIC verbena_core PRIVATE verbena_fault)

# toml++ as headers, so that no program's own copy can clash. It is large, and runs once.
find_path(VERBENA_TOML_INCLUDE_DIR toml++/toml.h REQUIRED)
target_include_directories(verbena_settings SYSTEM PRIVATE ${VERBENA_TOML_INCLUDE_DIR})
set_source_files_properties(toml_document.cpp PROPERTIES
  COMPILE_OPTIONS "-O0;-fno-lto"
  SKIP_UNITY_BUILD_INCLUSION ON)
