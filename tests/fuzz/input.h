// An input is some bytes to parse, and then kChoiceBytes that say how.
#pragma once

#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>

#include "native/checks.h"

namespace feedline {

class Input {
 public:
  static constexpr size_t kChoiceBytes = 32;

  Input(const uint8_t* data, size_t size, size_t choice_bytes = kChoiceBytes)
      : bytes_(data, data + size - std::min(size, choice_bytes)),
        choices_(data + bytes_.size(), size - bytes_.size()) {}

  // In memory of their own, so that the sanitizer sees a read of one byte too many.
  Bytes bytes() const { return Readable(bytes_); }
  int64_t Between(int64_t least, int64_t most) {
    return choices_.ConsumeIntegralInRange(least, most);
  }
  bool Flag() { return choices_.ConsumeBool(); }

 private:
  const Buffer bytes_;
  FuzzedDataProvider choices_;
};

}  // namespace feedline
