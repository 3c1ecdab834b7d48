feedline_part(mix pairs.cpp)
# Without fused multiply-adds every processor gives the same bits.
target_compile_options(mix_core PRIVATE -ffp-contract=off)
