# Verbs programs for any model and any libibverbs: scripts/models.py chooses both when it runs them.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/models)

add_library(model_loop STATIC loop.cpp)
target_include_directories(model_loop PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_link_libraries(model_loop PUBLIC ibverbs ${CMAKE_DL_LIBS})

add_executable(model-play play.cpp requests.cpp)
target_link_libraries(model-play PRIVATE model_loop)
verbena_add_pytest(test_traces.py)

if(TARGET bench-programs)
  add_executable(model-cost cost.cpp)
  target_compile_options(model-cost PRIVATE -O2)
  target_link_libraries(model-cost PRIVATE model_loop)
  add_dependencies(bench-programs model-cost model_bnxt_re model_cxgb4)
endif()
