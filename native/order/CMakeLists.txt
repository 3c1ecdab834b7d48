feedline_part(order permute.cpp)
