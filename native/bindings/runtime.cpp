#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>

#include "bindings/gil.h"
#include "common/libdeflate.h"
#include "runtime/heaps.h"
#include "runtime/threads.h"

namespace nb = nanobind;
using namespace nb::literals;
using namespace feedline;
using namespace feedline::runtime;

NB_MODULE(runtime, module) {
  module.def(
      "call_without_unwinding", [](nb::handle body) { CallWithoutUnwinding([&] { body(); }); },
      "body"_a);
  module.def("gil_wait", GilWait);
  module.def("resident_bytes", ResidentBytes);
  module.def("trim_heaps", TrimHeaps, nb::call_guard<GilReleased>());
  module.def("touched_bytes", TouchedBytes);
  module.def("trim_own_heap", TrimOwnHeap, nb::call_guard<GilReleased>());
  nb::class_<Libdeflate>(module, "Libdeflate").def(nb::init<std::filesystem::path>(), "path"_a);
  // Threads that are still at work at exit hold objects, which is no leak.
  nb::set_leak_warnings(false);
}
