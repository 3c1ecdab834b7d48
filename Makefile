# Each target makes its own virtual environment under .venvs/, from one wheel of this checkout.
PYTHON ?= python3
VENVS := .venvs
FUZZ_PYTHON := $(VENVS)/fuzz/bin/python
PACKAGE := pyproject.toml CMakeLists.txt \
	$(shell find src native -type f -not -name '*.so' -not -name '*.pyc')
CPP := $(filter %.cpp %.h,$(PACKAGE) $(wildcard tests/native/* tests/fuzz/*))

.PHONY: demo test test-peers test-install test-native fuzz lint bench clean
.SECONDARY:

# make demo [PHOTOS=folder]
demo: $(VENVS)/demo/installed
	$(VENVS)/demo/bin/feedline demo $(if $(PHOTOS),"$(PHOTOS)")

test: $(VENVS)/test/installed
	$(VENVS)/test/bin/pytest --ignore=tests/peers --ignore=tests/install $(ARGS)

# FEEDLINE_CORPUS names a folder of real files; FEEDLINE_STRICT=1 turns a skip into a failure.
test-peers: $(VENVS)/peers/installed
	$(VENVS)/peers/bin/pytest tests/peers $(ARGS)

# The sdist, a repaired wheel, a git URL (so the last commit) and a build without libjpeg.
test-install: $(VENVS)/install/created build/wheel/built
	$(VENVS)/install/bin/pytest tests/install $(ARGS)

# Seeded runs of the fuzz targets under ASan and UBSan, and the threaded kernels under TSan.
test-native: $(VENVS)/fuzz/installed
	$(MAKE) -s -j$(shell nproc) fuzzers drivers
	PYTHONPATH=tests $(FUZZ_PYTHON) -m fuzz $(TARGETS)

# make fuzz [TARGETS="jpeg example"] [SECONDS=3600]
SECONDS := 300
fuzz: $(VENVS)/fuzz/installed
	$(MAKE) -s -j$(shell nproc) fuzzers
	PYTHONPATH=tests $(FUZZ_PYTHON) -m fuzz --seconds $(SECONDS) $(TARGETS)

lint: $(VENVS)/lint/installed
	$(VENVS)/lint/bin/ruff check .
	$(VENVS)/lint/bin/ruff format --check .
	$(VENVS)/lint/bin/mypy
	$(VENVS)/lint/bin/lint-imports --no-cache
	$(VENVS)/lint/bin/clang-format --dry-run --Werror $(CPP)
	$(VENVS)/lint/bin/pip wheel -q --no-deps -w build/lint -C cmake.define.FEEDLINE_WERROR=ON .

# make bench PHOTOS=folder [ARGS="records nufft"]
bench: $(VENVS)/bench/installed
	$(VENVS)/bench/bin/python -m benchmarks $(if $(PHOTOS),--photos "$(PHOTOS)") $(ARGS)

clean:
	rm -rf $(VENVS) build dist

include tests/native/sanitizers.mk

# An environment holds the dependency group of its name, if there is one.
$(VENVS)/%/created: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install -q 'pip>=25.1'
	$(if $(filter demo build,$*),,$(@D)/bin/pip install -q --group $*)
	touch $@

build/wheel/built: $(PACKAGE) $(VENVS)/build/created
	rm -rf $(@D)
	$(VENVS)/build/bin/pip wheel -q --no-deps -w $(@D) .
	touch $@

$(VENVS)/%/installed: $(VENVS)/%/created build/wheel/built
	$(@D)/bin/pip install -q --force-reinstall --no-deps build/wheel/*.whl
	$(@D)/bin/pip install -q build/wheel/*.whl
	touch $@
