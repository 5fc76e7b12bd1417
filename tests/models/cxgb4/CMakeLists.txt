verbena_add_model(cxgb4 driver.cpp egress_queue.cpp endpoint.cpp ingress_queue.cpp)

add_executable(cxgb4_test connection.cpp failure_test.cpp framing_test.cpp transfer_test.cpp)
target_include_directories(cxgb4_test PRIVATE ..)
target_link_libraries(cxgb4_test PRIVATE ibverbs GTest::gmock_main ${CMAKE_DL_LIBS})
# Linked, not preloaded, so that it follows a sanitizer's runtime. Nothing refers to it by name.
target_link_libraries(cxgb4_test PRIVATE -Wl,--no-as-needed model_cxgb4)

function(add_cxgb4_test name chip doorbells)
  add_test(NAME cxgb4.${name} COMMAND cxgb4_test)
  set_property(TEST cxgb4.${name} PROPERTY ENVIRONMENT
    VERBENA_DEVICES=kernel VERBENA_QUIET=1 MODEL_CHIP=${chip} MODEL_DOORBELLS=${doorbells} ${ARGN})
endfunction()

# The distribution's library, which needs its ibverbs-providers.
find_library(VERBENA_STOCK_IBVERBS libibverbs.so.1)

foreach(chip t5 t6)
  add_cxgb4_test(${chip} ${chip} plain)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND NOT VERBENA_SANITIZE)
    add_cxgb4_test(${chip}_trapped ${chip} trapped)
    if(VERBENA_STOCK_IBVERBS)
      add_cxgb4_test(${chip}_stock ${chip} trapped
        LD_PRELOAD=${VERBENA_STOCK_IBVERBS} GTEST_FILTER=AnyProvider*)
    endif()
  endif()
endforeach()
