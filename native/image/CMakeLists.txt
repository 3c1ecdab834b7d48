option(FEEDLINE_JPEG "Decode JPEG with libjpeg-turbo; when OFF, Pillow does it" ON)

set(jpeg_library "")
if(FEEDLINE_JPEG)
  find_package(JPEG QUIET)
endif()
if(FEEDLINE_JPEG AND JPEG_FOUND)
  include(CheckCXXSourceCompiles)
  set(CMAKE_REQUIRED_INCLUDES ${JPEG_INCLUDE_DIRS})
  set(CMAKE_REQUIRED_LIBRARIES ${JPEG_LIBRARIES})
  # Before 2.1, skipping rows gives wrong pixels with some subsamplings.
  set(probe [[
    #include <cstdio>
    #include <jpeglib.h>
    static_assert(LIBJPEG_TURBO_VERSION_NUMBER >= 2001000, "");
    __attribute__((visibility("default"))) void Use(j_decompress_ptr info, jpeg_error_mgr* errors) {
      info->err = jpeg_std_error(errors);
      jpeg_create_decompress(info);
      jpeg_mem_src(info, nullptr, 0);
      jpeg_start_decompress(info);
      jpeg_skip_scanlines(info, 1);
    }
    int main() {}
  ]])
  check_cxx_source_compiles("${probe}" FEEDLINE_HAVE_JPEG_TURBO)
  if(FEEDLINE_HAVE_JPEG_TURBO)
    set(jpeg_library ${JPEG_LIBRARIES})
    # A private copy cannot be displaced by the libjpeg of a framework that was imported first.
    # The archive serves only if it was compiled to go into a shared object.
    get_filename_component(jpeg_folder "${JPEG_LIBRARY}" DIRECTORY)
    if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND EXISTS "${jpeg_folder}/libjpeg.a")
      set(CMAKE_REQUIRED_LIBRARIES "${jpeg_folder}/libjpeg.a")
      set(CMAKE_REQUIRED_LINK_OPTIONS -shared -Wl,--exclude-libs,ALL -Wl,-z,text)
      check_cxx_source_compiles("${probe}" FEEDLINE_HAVE_JPEG_ARCHIVE)
      if(FEEDLINE_HAVE_JPEG_ARCHIVE)
        set(jpeg_library "${jpeg_folder}/libjpeg.a" -Wl,--exclude-libs,libjpeg.a)
      endif()
    endif()
  endif()
endif()

file(GLOB augment CONFIGURE_DEPENDS ../augment/*.cpp)
set(sources
    byte_render.cpp byte_writer.cpp fixed_taps.cpp kernels.cpp markers.cpp passes.cpp
    passes_avx2.cpp passes_avx512.cpp planes.cpp render.cpp rows.cpp taps.cpp unmarked_end.cpp
    byte_lerp.cpp ${augment})
if(jpeg_library)
  feedline_part(image ${sources} direct_rows.cpp huffman.cpp jpeg.cpp jpeg_kernels_avx2.cpp
                jpeg_kernels_avx512.cpp jpeg_layout.cpp jpeg_version.cpp scan.cpp)
  target_include_directories(image_core SYSTEM PRIVATE ${JPEG_INCLUDE_DIRS})
  target_link_libraries(image_core PUBLIC ${jpeg_library})
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    # The version's text is in the encoder, which a static link would otherwise leave out.
    target_link_options(image PRIVATE -Wl,-u,jpeg_start_compress)
  endif()
  # The loader searches only the system's folders. CMake's own rule for adding others passes over
  # those in LIBRARY_PATH, which clusters' module systems set.
  if(NOT FEEDLINE_HAVE_JPEG_ARCHIVE
     AND NOT jpeg_folder MATCHES "^(/usr)?/lib(64)?(/${CMAKE_LIBRARY_ARCHITECTURE})?$")
    set_property(TARGET image APPEND PROPERTY BUILD_RPATH "${jpeg_folder}")
    set_property(TARGET image APPEND PROPERTY INSTALL_RPATH "${jpeg_folder}")
  endif()
else()
  message(WARNING "Building without libjpeg-turbo 2.1 or later: JPEG will be decoded by Pillow, "
                  "which is slower. Install libjpeg-turbo's headers and build again to use it.")
  feedline_part(image ${sources} jpeg_absent.cpp)
endif()
file(GLOB png CONFIGURE_DEPENDS ../png/*.cpp)
target_sources(image_core PRIVATE ${png})
target_sources(image PRIVATE ../bindings/image/headers.cpp)
# Without fused multiply-adds every processor gives the same bits, and they are TensorFlow's.
target_compile_options(image_core PRIVATE -ffp-contract=off)
# Nothing reads the floating-point flags. Saying so lets GCC vectorise a choice between two results.
set_source_files_properties(fixed_taps.cpp PROPERTIES COMPILE_OPTIONS -fno-trapping-math)
