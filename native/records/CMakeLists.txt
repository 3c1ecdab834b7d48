feedline_part(records crc32c.cpp example.cpp file.cpp framing.cpp shards.cpp survey.cpp wire.cpp)
