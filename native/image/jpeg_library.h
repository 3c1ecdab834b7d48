// Calls into libjpeg, which reports errors with a jump, and can take our decoder's coefficients.
#pragma once

#include <csetjmp>
#include <cstdio>
#include <new>

// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "image/jpeg.h"
#include "image/scan.h"

namespace feedline::image {

// How libjpeg's `jpeg_entropy_decoder` has begun since version 6. Its header is not always
// installed. Were this ever to change, the check of the version below keeps us from using it.
struct EntropyMethods {
  void (*start_pass)(j_decompress_ptr);
  boolean (*decode_mcu)(j_decompress_ptr, JBLOCKROW*);
};

inline bool IsKnownLibrary() { return 0 < JpegLibraryVersion() && JpegLibraryVersion() < 4000000; }

// libjpeg's state, and its errors as exceptions.
class Library {
 public:
  Library() {
    info.err = jpeg_std_error(&errors_);
    errors_.error_exit = Fail;
    errors_.emit_message = Warn;
    info.client_data = this;
    Call([&] { jpeg_create_decompress(&info); });
  }
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library() { jpeg_destroy_decompress(&info); }

  // An error jumps out of `body`, which therefore must hold nothing that has a destructor.
  template <typename Body>
  __attribute__((noinline)) void Call(Body body) {
    if (setjmp(escape_) == 0) return body();
    if (gave_up_) throw StartOver();
    if (errors_.msg_code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
    char message[JMSG_LENGTH_MAX];
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info), message);
    throw JpegError(ran_out_ ? Fault::kCutShort : Fault::kDamaged, message);
  }

  void TakeCoefficientsFrom(ScanDecoder& scan) {
    scan_ = &scan;
    reinterpret_cast<EntropyMethods*>(info.entropy)->decode_mcu = DecodeUnit;
  }

  jpeg_decompress_struct info{};

 private:
  [[noreturn]] static void Fail(j_common_ptr info) {
    std::longjmp(static_cast<Library*>(info->client_data)->escape_, 1);
  }

  // libjpeg only warns where it goes on to invent pixels.
  static void Warn(j_common_ptr info, int level) {
    if (level >= 0) return;
    switch (info->err->msg_code) {
      case JWRN_JPEG_EOF:
        static_cast<Library*>(info->client_data)->ran_out_ = true;
        return;
      case JWRN_ADOBE_XFORM:
      case JWRN_BOGUS_PROGRESSION:
      case JWRN_EXTRANEOUS_DATA:
      case JWRN_JFIF_MAJOR:
      case JWRN_NOT_SEQUENTIAL:
        return;
      default:
        Fail(info);
    }
  }

  static boolean DecodeUnit(j_decompress_ptr info, JBLOCKROW* blocks) {
    auto* self = static_cast<Library*>(info->client_data);
    if (self->scan_->Next(blocks)) return TRUE;
    self->gave_up_ = true;
    std::longjmp(self->escape_, 1);
  }

  jpeg_error_mgr errors_{};
  std::jmp_buf escape_;
  ScanDecoder* scan_ = nullptr;
  bool ran_out_ = false, gave_up_ = false;
};

}  // namespace feedline::image
