verbena_add_model(cxgb4 driver.cpp egress_queue.cpp endpoint.cpp ingress_queue.cpp)
