add_subdirectory(wire)
add_subdirectory(core)
add_subdirectory(compat)
add_subdirectory(cli)
