verbena_add_pytest(test_install_packages.py test_manual.py test_usage.py)

# The demo's target learns over a socket that a write is complete. That order runs through the other
# process, where ThreadSanitizer cannot follow it into an instrumented library.
if(NOT VERBENA_SANITIZE MATCHES thread)
  verbena_add_pytest(test_demo.py)
endif()

# A sanitizer's runtime cannot be preloaded into the ordinary programs that these tests start.
if(NOT VERBENA_SANITIZE)
  verbena_add_pytest(test_run.py)
endif()
