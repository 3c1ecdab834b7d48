feedline_part(chunks frames.cpp rows.cpp)
