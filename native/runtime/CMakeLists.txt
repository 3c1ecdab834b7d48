feedline_part(runtime heaps.cpp threads.cpp)
