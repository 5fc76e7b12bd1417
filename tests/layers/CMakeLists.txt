# This reads only the sources, so one build is enough to run it.
if(NOT VERBENA_SANITIZE)
  verbena_add_pytest(test_includes.py)
endif()
