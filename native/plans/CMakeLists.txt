feedline_part(plans window.cpp)
target_link_libraries(plans_core PUBLIC order_core)
