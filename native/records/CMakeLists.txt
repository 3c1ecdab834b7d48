feedline_part(records crc32c.cpp example.cpp fetch.cpp file.cpp framing.cpp mapped_reader.cpp
              mapping.cpp parts.cpp shards.cpp survey.cpp wire.cpp)
target_sources(records PRIVATE ../bindings/records/files.cpp)
