feedline_part(order boxes.cpp permute.cpp)
# Without fused multiply-adds every processor draws the same boxes.
target_compile_options(order_core PRIVATE -ffp-contract=off)
