add_subdirectory(wire)
add_subdirectory(core)
add_subdirectory(transport)
add_subdirectory(providers)
add_subdirectory(abi)
add_subdirectory(compat)
add_subdirectory(cli)

verbena_optimise_across_libraries(ibverbs)
