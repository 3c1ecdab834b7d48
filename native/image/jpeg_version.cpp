// libjpeg-turbo has no call that gives its version, and the header that we were built against may
// belong to another release than the loaded library. Its encoder holds the version as text.
#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

// clang-format off
#include <jpeglib.h>
// clang-format on

#if __has_include(<link.h>)
#include <link.h>
#endif

#include "image/jpeg.h"

namespace feedline::image {
namespace {

// The same limit as in CMakeLists.txt.
constexpr int kOldestUsable = 2001000;

#if __has_include(<link.h>)

int VersionIn(std::string_view bytes) {
  constexpr std::string_view kLabel = "libjpeg-turbo version ";
  // A static build also holds the label above, with no number after it.
  for (size_t at = 0; (at = bytes.find(kLabel, at)) != bytes.npos;) {
    at += kLabel.size();
    const std::string text(bytes.substr(at, 12));
    int major, minor, patch;
    if (std::sscanf(text.c_str(), "%3d.%3d.%3d", &major, &minor, &patch) == 3) {
      return major * 1000000 + minor * 1000 + patch;
    }
  }
  return kUnknownJpegVersion;
}

// Searches a loaded object's constants if our calls go to it. Pillow and others bring their own.
int SearchObject(dl_phdr_info* object, size_t, void* result) {
  const auto function = reinterpret_cast<uintptr_t>(&jpeg_crop_scanline);
  const Span<const ElfW(Phdr)> segments(object->dlpi_phdr, object->dlpi_phnum);
  bool is_ours = false;
  for (const auto& segment : segments) {
    const uintptr_t start = object->dlpi_addr + segment.p_vaddr;
    is_ours |= segment.p_type == PT_LOAD && start <= function && function < start + segment.p_memsz;
  }
  if (!is_ours) return 0;
  int& version = *static_cast<int*>(result);
  for (const auto& segment : segments) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & (PF_R | PF_W)) != PF_R) continue;
    const auto* start = reinterpret_cast<const char*>(object->dlpi_addr + segment.p_vaddr);
    version = VersionIn({start, segment.p_filesz});
    if (version != kUnknownJpegVersion) break;
  }
  return 1;
}

int LoadedVersion() {
  int version = kUnknownJpegVersion;
  dl_iterate_phdr(SearchObject, &version);
  return version;
}

#else

int LoadedVersion() { return kUnknownJpegVersion; }

#endif

}  // namespace

int JpegLibraryVersion() {
  static const int version = LoadedVersion();
  return version == kUnknownJpegVersion || version >= kOldestUsable ? version : 0;
}

}  // namespace feedline::image
