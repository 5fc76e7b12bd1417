add_library(verbena_strict STATIC
  accesses.cpp
  agreement.cpp
  auditor.cpp
  books.cpp
  buffers.cpp
  finding.cpp
  lifetimes.cpp
  mapping_marks.cpp
  places.cpp
  queues.cpp
  regions.cpp
  rendering.cpp
  requests.cpp
  safe_copy.cpp
  slots.cpp
  symbols.cpp
  wake_ups.cpp
)
target_link_libraries(verbena_strict PUBLIC verbena_core PRIVATE verbena_fault verbena_stats ${CMAKE_DL_LIBS})
# The files are small and share their headers, so they compile together unless that is turned off.
if(CMAKE_UNITY_BUILD OR NOT DEFINED CMAKE_UNITY_BUILD)
  set_target_properties(verbena_strict PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endif()

# libbacktrace gives a stack its files and lines. Debian's GCC ships it, among its own files.
set(compiler_directories ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES})
find_library(VERBENA_BACKTRACE_LIBRARY libbacktrace.a HINTS ${compiler_directories})
find_file(VERBENA_BACKTRACE_HEADER backtrace.h HINTS ${compiler_directories} PATH_SUFFIXES include)
if(VERBENA_BACKTRACE_LIBRARY AND VERBENA_BACKTRACE_HEADER)
  target_link_libraries(verbena_strict PRIVATE ${VERBENA_BACKTRACE_LIBRARY})
  # Alone in a directory: the rest of GCC's headers must stay out of Clang's sight.
  file(COPY ${VERBENA_BACKTRACE_HEADER} DESTINATION backtrace FOLLOW_SYMLINK_CHAIN)
  target_include_directories(verbena_strict SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/backtrace)
  target_compile_definitions(verbena_strict PRIVATE VERBENA_HAS_BACKTRACE)
else()
  message(WARNING "libbacktrace is missing, so the stacks of --strict will name no files or lines")
endif()
