#pragma once

#include <dlfcn.h>

#include <memory>
#include <new>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "common/span.h"

namespace feedline {

// The functions of libdeflate, from a shared object that holds it. That is the extension of the
// Python package `deflate`, so that building feedline needs no headers and no second copy.
class Libdeflate {
 public:
  // Throws std::runtime_error if the file does not have the functions. It is never unloaded.
  explicit Libdeflate(const std::string& path) {
    void* const library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
    const auto find = [&](auto& function, const char* name) {
      void* const address = library ? dlsym(library, name) : nullptr;
      if (!address) throw std::runtime_error(path + " does not have " + name);
      function = reinterpret_cast<std::remove_reference_t<decltype(function)>>(address);
    };
    find(allocate_, "libdeflate_alloc_decompressor");
    find(free_, "libdeflate_free_decompressor");
    find(inflate_, "libdeflate_zlib_decompress_ex");
    find(crc32_, "libdeflate_crc32");
  }

  uint32_t Crc32(Bytes data) const { return crc32_(0, data.data(), data.size()); }

 private:
  friend class Inflater;
  struct State;

  State* (*allocate_)();
  void (*free_)(State*);
  int (*inflate_)(State*, const void*, size_t, void*, size_t, size_t*, size_t*);
  uint32_t (*crc32_)(uint32_t, const void*, size_t);
};

// Inflates whole zlib streams, for one thread.
class Inflater {
 public:
  struct Counts {
    size_t read, written;
  };

  explicit Inflater(const Libdeflate& library)
      : library_(library), state_(library.allocate_(), library.free_) {
    if (!state_) throw std::bad_alloc();
  }

  // Inflates the stream that `in` starts with. Gives nothing if it is damaged or does not fit.
  std::optional<Counts> Inflate(Bytes in, Span<uint8_t> out) {
    Counts counts{};
    const int fault = library_.inflate_(state_.get(), in.data(), in.size(), out.data(), out.size(),
                                        &counts.read, &counts.written);
    return fault ? std::nullopt : std::optional(counts);
  }

 private:
  const Libdeflate& library_;
  std::unique_ptr<Libdeflate::State, void (*)(Libdeflate::State*)> state_;
};

}  // namespace feedline
