// What the bindings for reading records and for parsing them have in common.
#pragma once

#include <string>
#include <vector>

#include "bindings/arrays.h"
#include "records/shards.h"

namespace feedline::records {

// About how long it takes to look up a row's entry in a large table.
constexpr double kRowSeconds = 1e-8;

inline std::string String(const nanobind::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

// A Batch, with the arrays that it points into.
struct HeldBatch {
  HeldBatch(const Schema& schema, size_t rows, Array<uint8_t> all_marks,
            std::vector<Array<uint8_t>> outs)
      : batch{&schema, rows, {}}, marks(std::move(all_marks)), outputs(std::move(outs)) {
    Require(outputs.size() == schema.columns().size() && marks.size() == rows * outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Column& column = schema.columns()[i];
      Batch::Output output{marks.data() + i * rows, outputs[i].data(), {}};
      if (column.mode == Mode::kDense) {
        Require(outputs[i].size() == rows * column.count * column.width);
      } else {
        Require(outputs[i].size() == 3 * rows * sizeof(int64_t));
        auto* const places = reinterpret_cast<int64_t*>(outputs[i].data());
        output.places = {places, places + rows, places + 2 * rows};
      }
      batch.outputs.push_back(output);
    }
  }

  Batch batch;
  Array<uint8_t> marks;
  std::vector<Array<uint8_t>> outputs;
};

void BindFiles(nanobind::module_& module);

}  // namespace feedline::records
