feedline_part(runtime heaps.cpp threads.cpp)
target_link_libraries(runtime PRIVATE ${CMAKE_DL_LIBS})
