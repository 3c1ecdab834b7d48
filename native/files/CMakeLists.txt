feedline_part(files batch.cpp strings.cpp)
