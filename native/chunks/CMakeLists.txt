feedline_part(chunks bricks.cpp frames.cpp rows.cpp)
