feedline_part(strided copy.cpp)
