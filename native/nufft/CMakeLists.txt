feedline_part(nufft axis.cpp blocks.cpp cartesian.cpp centred_fft.cpp grid.cpp kernels_baseline.cpp
              kernels_lines_baseline.cpp plan.cpp points.cpp team.cpp toeplitz.cpp)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 kernels_avx2.cpp kernels_lines_avx2.cpp)
  set(avx512 kernels_avx512.cpp kernels_lines_avx512.cpp)
  target_sources(nufft_core PRIVATE ${avx2} ${avx512})
  set_source_files_properties(${avx2} PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma")
  set_source_files_properties(${avx512} PROPERTIES
                              COMPILE_OPTIONS "-mavx512f;-mavx512dq;-mavx512vl;-mfma")
endif()
