feedline_part(gather columns.cpp)
