verbena_add_model(bnxt_re adapter.cpp engine.cpp rings.cpp)
add_subdirectory(verbs)
