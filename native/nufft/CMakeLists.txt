feedline_part(nufft axis.cpp grid.cpp kernels_baseline.cpp plan.cpp points.cpp team.cpp
              toeplitz.cpp)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(nufft_core PRIVATE kernels_avx2.cpp kernels_avx512.cpp)
  set_source_files_properties(kernels_avx2.cpp PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma")
  set_source_files_properties(kernels_avx512.cpp PROPERTIES
                              COMPILE_OPTIONS "-mavx512f;-mavx512dq;-mavx512vl;-mfma")
endif()
