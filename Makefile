# Each target sets up what it needs: see docs/contributing/development.md. The environments in .venvs/ all
# import the package from src/, and build/dev puts the extensions there.
PYTHON ?= python3
VENVS := .venvs
TOOLS := $(CURDIR)/$(VENVS)/build/bin
FUZZ_PYTHON := $(VENVS)/fuzz/bin/python
CPP := $(filter %.cpp %.h,$(wildcard native/*/* native/*/*/* tests/native/* tests/fuzz/*))
# Every build uses the same compiler command, so that ccache can serve them all.
COMPILER := CXX="$(CXX)" CMAKE_CXX_COMPILER_LAUNCHER="$(CURDIR)/packaging/compile.sh"

.PHONY: dev demo test test-peers test-vision test-install test-lowest test-newest \
	test-free-threaded test-native fuzz lint docs test-docs bench gpu-check clean package system

dev: $(VENVS)/dev/installed package

# make demo [PHOTOS=folder]
demo: dev
	$(VENVS)/dev/bin/feedline demo $(if $(PHOTOS),"$(PHOTOS)")

# make test [ARGS="-n0 tests/image"]
test: dev
	$(VENVS)/dev/bin/pytest --ignore=tests/peers --ignore=tests/install --ignore=tests/site \
		-n auto --maxprocesses 4 --dist worksteal $(ARGS)

# The site is in build/docs. Any warning is an error.
docs: $(VENVS)/docs/installed package
	$(VENVS)/docs/bin/sphinx-build -W --keep-going -q -b html docs build/docs

# Opens the site in Chromium, and saves screenshots in build/screenshots.
test-docs: docs
	$(VENVS)/docs/bin/pytest tests/site $(ARGS)

# FEEDLINE_CORPUS names a folder of real files; FEEDLINE_STRICT=1 turns a skip into a failure.
test-peers: $(VENVS)/peers/installed package
	$(VENVS)/peers/bin/pytest tests/peers --ignore=tests/peers/vision $(ARGS)

# torchvision needs another build of PyTorch than the other peers have.
test-vision: $(VENVS)/vision/installed package
	$(VENVS)/vision/bin/pytest tests/peers/vision $(ARGS)

# The sdist, a repaired wheel, a git URL (so the last commit), and builds with no libjpeg and with
# others. FEEDLINE_LIBJPEGS names a folder that holds installations of libjpeg-turbo.
test-install: $(VENVS)/install/created
	$(COMPILER) $(VENVS)/install/bin/pytest tests/install $(ARGS)

# The next three install the package as a user would, in a new environment each time, and run the
# tests that need nothing else. EXTRAS="coco remote" installs fewer extras.
keys = $(shell "$(TOOLS)/python" -c \
	'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))$1)')
ALL_EXTRAS = $(call keys,["project"]["optional-dependencies"])
WITH_EXTRAS = ".$(if $(EXTRAS),[$$(echo $(EXTRAS) | tr ' ' ,)])" --group dev \
	$(addprefix --group=,$(filter $(EXTRAS:%=test-%),$(call keys,["dependency-groups"])))
INSTALL_ANEW = "$(TOOLS)/python" -m pip --python $(VENVS)/$@/bin/python install -q --no-compile
TEST_ANEW = FEEDLINE_STRICT= PYTHONDONTWRITEBYTECODE= \
	$(VENVS)/$@/bin/pytest --ignore=tests/install --ignore=tests/site \
	--ignore=tests/peers/vision $(ARGS)

# Exactly the lowest versions that pyproject.toml allows, those of the build's tools too.
OLDEST_PYTHON ?= python3.11
test-lowest: EXTRAS = $(ALL_EXTRAS)
test-lowest: $(VENVS)/build/created
	$(OLDEST_PYTHON) -m venv --clear --without-pip $(VENVS)/$@
	$(OLDEST_PYTHON) packaging/lowest.py >$(VENVS)/$@/pins.txt
	$(INSTALL_ANEW) -c $(VENVS)/$@/pins.txt pip scikit-build-core --group build
	PATH="$(CURDIR)/$(VENVS)/$@/bin:$$PATH" $(COMPILER) \
		$(INSTALL_ANEW) -c $(VENVS)/$@/pins.txt --no-build-isolation $(WITH_EXTRAS)
	$(TEST_ANEW)

# The newest Python, and the newest of everything else. Ray has no release for it yet.
NEWEST_PYTHON ?= python3.15
test-newest: EXTRAS = $(filter-out ray,$(ALL_EXTRAS))
test-newest: $(VENVS)/build/created
	$(NEWEST_PYTHON) -m venv --clear --without-pip $(VENVS)/$@
	$(COMPILER) $(INSTALL_ANEW) $(WITH_EXTRAS)
	$(TEST_ANEW)

# A Python without the GIL. It has no extras by default, since some do not install there.
FREE_THREADED_PYTHON ?= python3.14t
test-free-threaded: $(VENVS)/build/created
	$(FREE_THREADED_PYTHON) -c 'import sys; assert not sys._is_gil_enabled(), "it has a GIL"'
	$(FREE_THREADED_PYTHON) -m venv --clear --without-pip $(VENVS)/$@
	$(COMPILER) $(INSTALL_ANEW) $(WITH_EXTRAS)
	$(TEST_ANEW)

# Seeded runs of the fuzz targets under ASan and UBSan, and the threaded kernels under TSan.
test-native: $(VENVS)/fuzz/installed package
	$(MAKE) -s -j$(shell nproc) fuzzers drivers
	PYTHONPATH=tests $(FUZZ_PYTHON) -m fuzz $(TARGETS)

# make fuzz [TARGETS="jpeg example"] [SECONDS=3600]
SECONDS := 300
fuzz: $(VENVS)/fuzz/installed package
	$(MAKE) -s -j$(shell nproc) fuzzers
	PYTHONPATH=tests $(FUZZ_PYTHON) -m fuzz --seconds $(SECONDS) $(TARGETS)

lint: $(VENVS)/lint/installed package
	$(VENVS)/lint/bin/ruff check .
	$(VENVS)/lint/bin/ruff format --check .
	$(VENVS)/lint/bin/mypy
	$(VENVS)/lint/bin/lint-imports --no-cache
	@$(VENVS)/lint/bin/clang-format --dry-run --Werror $(CPP)
	@$(if $(shell command -v actionlint),actionlint,echo "Without actionlint, the workflows are not checked.")
	@# compile.sh kept the compiler's messages beside each object. Any warning is an error here.
	@cd build/dev && objects=$$("$(TOOLS)/ninja" -t inputs all | grep '\.o$$' | grep -v nanobind) \
		&& cat $$(printf '%s.log ' $$objects) >messages
	@cat build/dev/messages && ! grep -qE 'warning:|\[-W' build/dev/messages

# make bench PHOTOS=folder [ARGS="records nufft"] [RELEASE=commit]
# Only suites that read photos use the other two environments. A shallow clone lacks the release.
RELEASE := 0d4b36c
RELEASE_ENV := $(if $(PHOTOS),$(addprefix $(VENVS)/release-,\
	$(shell git rev-parse -q --verify "$(RELEASE)^{commit}" 2>/dev/null)))
bench: $(VENVS)/bench/installed package \
		$(if $(PHOTOS),$(VENVS)/vision/benchmarks) $(RELEASE_ENV:%=%/built)
	$(VENVS)/bench/bin/python -m benchmarks $(RELEASE_ENV:%=--release-python %/bin/python) \
		$(if $(PHOTOS),--photos "$(PHOTOS)" --vision-python $(VENVS)/vision/bin/python) $(ARGS)

# The tests and the benchmark that depend on a GPU. Without one, they run on the processor.
gpu-check: $(VENVS)/gpu/installed package \
		$(if $(shell command -v nvidia-smi),$(VENVS)/gpu/cufinufft)
	$(VENVS)/gpu/bin/python packaging/gpu_check.py

$(VENVS)/gpu/cufinufft: $(VENVS)/gpu/installed
	$(INSTALL) --group gpu-nvidia && touch $@ || echo "cuFINUFFT did not install, and is left out."

$(VENVS)/vision/benchmarks: $(VENVS)/vision/installed
	$(INSTALL) --group bench-vision
	touch $@

$(VENVS)/release-%/built: | $(VENVS)/build/created
	$(PYTHON) -m venv --clear --without-pip $(@D)
	git archive --format=tar.gz --prefix=feedline/ -o $(@D)/feedline.tar.gz $*
	$(COMPILER) $(INSTALL) $(@D)/feedline.tar.gz
	touch $@

clean:
	rm -rf $(VENVS) build dist src/feedline/_native/*.so

include tests/native/sanitizers.mk

# Brings the extensions up to date, and removes what deleted extensions and packages left behind.
# Python would import a folder that holds only __pycache__ as an empty package.
package: build/dev/configured
	@"$(TOOLS)/ninja" -C build/dev
	@"$(TOOLS)/ninja" -C build/dev --quiet -t cleandead
	@find src/feedline -name __pycache__ -prune ! -exec test -e {}/../__init__.py \; -exec rm -r {} +
	@find src/feedline -type d -empty -delete

build/dev/configured: $(VENVS)/build/created
	$(COMPILER) "$(TOOLS)/cmake" -S . -B $(@D) -G Ninja --log-level=WARNING \
		-DCMAKE_BUILD_TYPE=Release -DCMAKE_MAKE_PROGRAM="$(TOOLS)/ninja" \
		-DPython_EXECUTABLE="$(TOOLS)/python" \
		-DCMAKE_LIBRARY_OUTPUT_DIRECTORY="$(CURDIR)/src/feedline/_native"
	touch $@

# Byte-compiling whole frameworks takes minutes, so Python does it for the modules that it imports.
# The benchmarks time imports, so their environment is compiled beforehand.
INSTALL = "$(TOOLS)/python" -m pip --python $(@D)/bin/python install -q \
	$(if $(filter $(VENVS)/bench,$(@D)),,--no-compile)

# Installs the system packages that the build lacks, or else stops with the command that does.
system:
	@$(if $(filter no,$(CHECK_SYSTEM)),:,PYTHON="$(PYTHON)" CXX="$(CXX)" packaging/system-packages.sh)

$(VENVS)/build/created: pyproject.toml | system
	test -e $(@D)/bin/pip || $(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install -q --no-compile 'pip>=25.1'
	$(INSTALL) --group build
	touch $@

# An environment holds the dependency group of its name. When pyproject.toml changes, pip adds
# only what is missing.
.PRECIOUS: $(VENVS)/%/created
$(VENVS)/%/created: pyproject.toml | $(VENVS)/build/created
	$(PYTHON) -m venv --without-pip $(@D)
	$(INSTALL) pip --group $*
	$(if $(filter peers bench,$*),$(INSTALL) --no-deps --group peers-no-deps)
	touch $@

# pip installs the dependencies and the command but no modules, and a .pth file points to src/.
# `pip install -e` would add an import hook to every process, and a fixed list of modules.
$(VENVS)/%/installed: $(VENVS)/%/created
	$(INSTALL) -C wheel.cmake=false -C wheel.exclude='feedline/**' .
	cd $(@D)/lib/python*/site-packages && echo "$(CURDIR)/src" >feedline.pth
	touch $@
