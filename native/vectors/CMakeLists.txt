feedline_part(vectors steps.cpp)
# Without fused multiply-adds every processor gives the same bits. The other two flags let loops
# with a square root and a comparison use vector instructions, and change no value.
target_compile_options(vectors_core PRIVATE -ffp-contract=off -fno-math-errno -fno-trapping-math)
