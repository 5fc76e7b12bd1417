add_subdirectory(soft)
add_subdirectory(uverbs)
add_subdirectory(rxe)
add_subdirectory(bnxt_re)
add_subdirectory(cxgb4)

add_library(verbena_providers STATIC devices.cpp kernel_providers.cpp)
target_link_libraries(verbena_providers PUBLIC verbena_core PRIVATE verbena_soft)
target_link_libraries(verbena_providers PRIVATE verbena_rxe verbena_bnxt_re verbena_cxgb4)
