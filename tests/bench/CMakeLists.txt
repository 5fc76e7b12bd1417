if(TARGET bench-programs)
  verbena_add_pytest(test_driver.py)
endif()
