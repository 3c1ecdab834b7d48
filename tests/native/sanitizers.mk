# The native code under sanitizers. The top Makefile includes this, and sets FUZZ_PYTHON.
CLANG ?= clang++
SANITIZED := build/sanitized
FUZZERS := $(patsubst tests/fuzz/%.cpp,$(SANITIZED)/%,$(wildcard tests/fuzz/*.cpp))
THREADED := $(patsubst tests/native/%.cpp,$(SANITIZED)/%,$(wildcard tests/native/*.cpp))
# The targets in Python load these in place of the package's own.
EXTENSIONS := $(SANITIZED)/records.so $(SANITIZED)/tar.so $(SANITIZED)/chunks.so
# An extension takes the class Libdeflate only from a runtime that was built in the same way.
EXTENSIONS += $(SANITIZED)/runtime.so

CCACHE := $(shell command -v ccache)
COMPILE = $(CCACHE) $(CLANG) -std=c++17 -O1 -gline-tables-only -fno-omit-frame-pointer \
	-ffp-contract=off -fPIC -fvisibility=hidden -Wall -Wextra -Werror -D_GLIBCXX_ASSERTIONS \
	-Inative -Itests -MMD -MP
# The runtime that Atheris brings has no checks of C++ types.
ADDRESS := -fsanitize=address,undefined -fno-sanitize=vptr,function -fno-sanitize-recover=all
NANOBIND = $(shell $(FUZZ_PYTHON) -c 'import nanobind; print(nanobind.__path__[0])')
BINDING = -DNB_DOMAIN=sanitized -isystem $(NANOBIND)/include -isystem $(NANOBIND)/ext/robin_map/include \
	-isystem $(shell $(FUZZ_PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')

LEFT_OUT := %/jpeg_absent.cpp $(if $(filter x86_64,$(shell uname -m)),,%_avx2.cpp %_avx512.cpp)
# $(call objects,SANITIZER,PARTS)
objects = $(patsubst %.cpp,$(SANITIZED)/$1/%.o,$(filter-out $(LEFT_OUT),$(wildcard $(2:%=native/%/*.cpp))))

.PHONY: fuzzers drivers
fuzzers: $(FUZZERS) $(EXTENSIONS)
drivers: $(THREADED) $(SANITIZED)/nufft_memory

$(SANITIZED)/framing $(SANITIZED)/example: $(call objects,address,records encode)
$(SANITIZED)/jpeg $(SANITIZED)/resize: $(call objects,address,image)
$(SANITIZED)/png: $(call objects,address,png)
$(SANITIZED)/files: $(call objects,address,files)
$(SANITIZED)/augment: $(call objects,address,augment image)
$(SANITIZED)/boxes: $(call objects,address,order plans)
$(SANITIZED)/chunks $(SANITIZED)/chunks.so: $(call objects,address,chunks strided)
$(SANITIZED)/runtime.so: $(call objects,address,runtime)
$(SANITIZED)/mix: $(call objects,address,mix)
$(SANITIZED)/strided: $(call objects,address,strided)
$(SANITIZED)/gather: $(call objects,address,gather records)
$(SANITIZED)/records.so: $(call objects,address,records bindings/records)
$(SANITIZED)/tar.so $(SANITIZED)/headers: $(call objects,address,tar records)
$(SANITIZED)/decode_threads: $(call objects,thread,records encode image)
$(SANITIZED)/file_threads: $(call objects,thread,files)
$(SANITIZED)/nufft_threads: $(call objects,thread,nufft)

$(FUZZERS): $(SANITIZED)/%: $(SANITIZED)/address/tests/fuzz/%.o
	$(CLANG) $(ADDRESS) -fsanitize=fuzzer $^ -ljpeg -o $@

$(EXTENSIONS): $(SANITIZED)/%.so: $(SANITIZED)/address/native/bindings/%.o $(SANITIZED)/nanobind.o
	$(CLANG) -shared $^ -o $@

$(THREADED): $(SANITIZED)/%: $(SANITIZED)/thread/tests/native/%.o
	$(CLANG) -fsanitize=thread -pthread $^ -ljpeg -o $@

$(SANITIZED)/nufft_memory: $(SANITIZED)/address/tests/native/nufft_threads.o $(call objects,address,nufft)
	$(CLANG) $(ADDRESS) -pthread $^ -o $@

COVERAGE = -fsanitize=fuzzer-no-link
# Tracing comparisons would slow the loops over pixels and bits tenfold, and teach nothing.
$(SANITIZED)/address/native/image/%.o: COVERAGE += -fno-sanitize-coverage=trace-cmp
$(SANITIZED)/address/native/augment/%.o: COVERAGE += -fno-sanitize-coverage=trace-cmp
$(SANITIZED)/address/tests/fuzz/augment.o: COVERAGE =
$(SANITIZED)/address/native/nufft/%.o $(SANITIZED)/address/tests/native/%.o: COVERAGE =
$(SANITIZED)/address/native/bindings/%.o: COMPILE += $(BINDING)
$(SANITIZED)/%_avx2.o: COMPILE += -mavx2 -mfma
$(SANITIZED)/%_avx512.o: COMPILE += -mavx512f -mavx512dq -mavx512vl -mfma
# Optimising the unrolled kernels with their checks would take minutes.
$(SANITIZED)/address/native/nufft/kernels_%.o: COMPILE += -O0

$(SANITIZED)/address/%.o: %.cpp tests/native/sanitizers.mk
	@mkdir -p $(@D)
	$(COMPILE) $(ADDRESS) $(COVERAGE) -c $< -o $@

$(SANITIZED)/thread/%.o: %.cpp tests/native/sanitizers.mk
	@mkdir -p $(@D)
	$(COMPILE) -fsanitize=thread -c $< -o $@

$(SANITIZED)/nanobind.o: tests/native/sanitizers.mk
	@mkdir -p $(@D)
	$(COMPILE) $(BINDING) -O0 -w -DNB_BUILD -c $(NANOBIND)/src/nb_combined.cpp -o $@

-include $(wildcard $(SANITIZED)/*/*/*/*.d $(SANITIZED)/*/*/*/*/*.d)
