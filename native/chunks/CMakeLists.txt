feedline_part(chunks rows.cpp)
