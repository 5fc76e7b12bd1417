# Errors, text and options: what the command shares with the library.
add_library(verbena_base STATIC
  config.cpp
  options.cpp
  result.cpp
  spelling.cpp
  text.cpp
)
target_include_directories(verbena_base PUBLIC
  ${PROJECT_SOURCE_DIR}/src
  ${PROJECT_SOURCE_DIR}/include
)
target_compile_definitions(verbena_base PUBLIC VERBENA_VERSION="${PROJECT_VERSION}")
target_link_libraries(verbena_base PUBLIC tl::expected Threads::Threads)

# fmt's implementation is compiled once, into text.cpp; other files see only its declarations.
target_include_directories(verbena_base SYSTEM PUBLIC
  $<TARGET_PROPERTY:fmt::fmt-header-only,INTERFACE_INCLUDE_DIRECTORIES>)
set_source_files_properties(text.cpp PROPERTIES
  COMPILE_DEFINITIONS FMT_HEADER_ONLY
  SKIP_UNITY_BUILD_INCLUSION ON)
