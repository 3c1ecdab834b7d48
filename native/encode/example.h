// Example and SequenceExample messages, written straight from the caller's buffers.
#pragma once

#include <utility>
#include <vector>

#include "common/span.h"

namespace feedline::encode {

// The first four are the field numbers of a Feature; kMessage is a Feature that is serialised
// already.
enum class Kind { kEmpty = 0, kBytes = 1, kFloat = 2, kInt64 = 3, kMessage = 4 };

class Output;

// One list of values. It borrows its memory.
class Feature {
 public:
  // `parts` holds each byte string, or one run of little-endian numbers, or one message.
  Feature(Kind kind, std::vector<Bytes> parts);

  size_t size() const;
  void Write(Output& out) const;

 private:
  Kind kind_;
  std::vector<Bytes> parts_;
  std::vector<uint8_t> varints_;
  size_t list_size_ = 0;
};

// An Example, or with feature lists a SequenceExample, whose context has the same wire format.
struct Example {
  std::vector<std::pair<Bytes, Feature>> features;
  std::vector<std::pair<Bytes, std::vector<Feature>>> feature_lists;

  size_t size() const;
  // `out` has size() bytes.
  void Write(Span<uint8_t> out) const;
};

constexpr size_t kHeaderSize = 12;
constexpr size_t kFooterSize = 4;

// Fills in the length and both checksums around the payload that lies in the middle of `record`.
void Frame(Span<uint8_t> record);

}  // namespace feedline::encode
