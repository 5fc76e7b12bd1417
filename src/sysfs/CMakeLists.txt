add_library(verbena_sysfs STATIC tree.cpp view.cpp)
target_link_libraries(verbena_sysfs PUBLIC verbena_core PRIVATE verbena_providers verbena_settings)
