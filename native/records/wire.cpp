#include "records/wire.h"

namespace feedline::records {
namespace {

[[gnu::always_inline]] inline bool AddRun(List& list, Bytes run) {
  list.last = run;
  if (list.kind == kInt64) {
    uint32_t ends = 0;
    for (const uint8_t byte : run) ends += byte < 0x80;
    list.count += ends;
    return run.empty() || run[run.size() - 1] < 0x80;
  }
  list.count += list.kind == kFloat ? run.size() / 4 : 1;
  return list.kind == kBytes || run.size() % 4 == 0;
}

[[gnu::noinline]] bool AddFields(List& list, Bytes feature) {
  const uint8_t* next = feature.data();
  return ForEachField(feature, [&](uint64_t number, WireType type, Bytes part) {
    const Bytes rest(next, feature.end() - next);
    next = part.end();
    if (number > kInt64 || type != kDelimited) return true;
    if (number != list.kind) list = {static_cast<Kind>(number), rest, 0, {}, false};
    return ForEachRunIn(part, list.kind, [&](Bytes run) { return AddRun(list, run); });
  });
}

// Whether the Feature is one list that is one run.
[[gnu::always_inline]] inline bool IsOneRun(Bytes feature, Bytes& run) {
  if (feature.empty() || feature[0] >> 3 == kNoKind || feature[0] >> 3 > kInt64) return false;
  const uint8_t *at = feature.begin(), *end = feature.end();
  Bytes list;
  if (!TakeField(at, end, feature[0] >> 3, list) || at != end) return false;
  at = list.begin();
  return TakeField(at, end, 1, run) && at == end;
}

}  // namespace

bool Measure(Bytes feature, List& list) {
  Bytes run;
  if (!IsOneRun(feature, run)) return AddFields(list = {}, feature);
  list = {static_cast<Kind>(feature[0] >> 3), feature, 0, run, true};
  return AddRun(list, run);
}

}  // namespace feedline::records
