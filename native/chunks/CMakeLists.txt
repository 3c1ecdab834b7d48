feedline_part(chunks bricks.cpp filters.cpp frames.cpp grid.cpp open_file.cpp rows.cpp)
target_link_libraries(chunks_core PUBLIC strided_core ${CMAKE_DL_LIBS})
