find_package(CLI11 REQUIRED)

add_subdirectory(demo)

add_executable(verbena
  collector.cpp
  diagnosis.cpp
  doctor/binary.cpp
  doctor/command.cpp
  doctor/doctor.cpp
  doctor/loading.cpp
  doctor/machine.cpp
  doctor/trial.cpp
  env.cpp
  fault.cpp
  launch.cpp
  listing.cpp
  listing_json.cpp
  main.cpp
  option_flags.cpp
  ps.cpp
  report_file.cpp
  run.cpp
  selection.cpp
  subcommands.cpp
  summary.cpp
  supervise.cpp
  survey.cpp
  table.cpp
  top.cpp
)
target_link_libraries(verbena PRIVATE
  verbena_capture verbena_fault verbena_settings verbena_stats verbena_preloads CLI11::CLI11)
add_dependencies(verbena verbena-demo)
# Loading libstdc++ would add a millisecond to every `verbena run`.
if(NOT VERBENA_SANITIZE)
  target_link_options(verbena PRIVATE -static-libstdc++ LINKER:--gc-sections)
endif()
# CLI11 is large and runs once: optimising it would more than double this file's compile time.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
