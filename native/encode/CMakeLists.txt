feedline_part(encode example.cpp ../records/crc32c.cpp)
