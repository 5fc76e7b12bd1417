# Short names for the CMake presets and the scripts. `make help` lists them.

JOBS ?= $(shell nproc)
PYTHON ?= python3
PREFIX ?= /usr/local

.PHONY: coverage fuzz install package soak
.PHONY: test-full test-install test-toolchains test-clients test-clients-short
.PHONY: all demo test test-asan test-tsan test-kernel test-kernel-short bench lint format clean help
.NOTPARALLEL:

# $(call build,PRESET,PACKAGE GROUPS,TARGET)
define build
	@scripts/install-packages build $(2)
	@cmake --preset $(1) --log-level=WARNING >/dev/null
	@cmake --build --preset $(1) --parallel $(JOBS) --target $(3)
endef

all: ## Build the command and the libraries into build/
	$(call build,release,,verbena)

demo: all ## Move data between two processes, check it and time it
	@build/bin/verbena demo

install: all ## Install under PREFIX, which is /usr/local unless given
	cmake --install build --prefix "$(PREFIX)"

package: ## Make a .deb and a tarball in build/packages
	$(call build,release,package,verbena)
	cpack --config build/CPackConfig.cmake

test: ## Run the tests; ARGS go to ctest, as in ARGS='-R clients'
	$(call build,release,test,all)
	ctest --preset release --parallel $(JOBS) $(ARGS)

test-full: ## Run the slow cases that `make test` leaves out; ARGS go to pytest
	$(call build,release,test kernel,all)
	for folder in bench boundaries clients cm faults net process strict; do \
	  /usr/bin/python3 -B -m pytest -m full tests/$$folder $(ARGS) || exit; \
	done

soak: MINUTES ?= 30
soak: ## Run the property tests for MINUTES (30), and check that nothing grows
	$(call build,release,test,property_test)
	for kind in Lossless Lossy; do \
	  TEST_SECONDS=$$(($(MINUTES) * 15)) build/tests/property/property_test --gtest_filter="*/$$kind" || exit; \
	done

fuzz: MINUTES ?= 10
fuzz: ## Fuzz each of TARGETS (all) for MINUTES (10); ARGS=--save updates the corpus
	$(call build,fuzz,fuzz,fuzz_targets)
	@$(PYTHON) -B scripts/fuzz --minutes $(MINUTES) $(ARGS) $(TARGETS)

test-asan: ## Run the tests under AddressSanitizer and UndefinedBehaviorSanitizer
test-tsan: ## Run the tests under ThreadSanitizer
test-asan test-tsan: test-%:
	$(call build,$*,test,all)
	ctest --preset $* --parallel $(JOBS) $(ARGS)

coverage: ## Run the tests, and show how many lines of each folder they ran
	$(call build,coverage,test coverage,all)
	@scripts/coverage --parallel $(JOBS) $(ARGS)

test-kernel: ## Run the tests on the kernel's rxe, under QEMU; ARGS go to pytest
test-kernel-short: ## Run the part of those that CI runs
test-kernel-short: KERNEL_TESTS = -m 'not full'
test-kernel test-kernel-short:
	$(call build,release,test kernel,kernel-programs)
	scripts/kernel-vm -- /usr/bin/python3 -B -m pytest tests/kernel/guest $(KERNEL_TESTS) $(ARGS)

test-clients: ## Run UCX, libfabric, MPI, qperf, fio and the guides; ARGS go to pytest
test-clients-short: ## Run the part of those that CI runs
test-clients-short: CLIENT_TESTS = -m 'not full'
test-clients test-clients-short:
	$(call build,release,test clients,client-programs)
	@$(if $(CLIENT_TESTS),,scripts/install-conda-packages ucx-1.22-libfabric-2.6)
	/usr/bin/python3 -B -m pytest tests/ecosystem $(CLIENT_TESTS) $(ARGS)

test-install: ## Test installing, with the slow cases that build from a fresh clone
	$(call build,release,test,verbena)
	/usr/bin/python3 -B -m pytest tests/install/test_installing.py $(ARGS)

test-toolchains: ## Build with Clang, and against the newer rdma-core in RDMA_CORE=PREFIX
	$(call build,release,test clang,verbena)
	RDMA_CORE="$(RDMA_CORE)" /usr/bin/python3 -B -m pytest tests/install/test_toolchains.py $(ARGS)

bench: ## Measure beside UCX and the machine's limits; ARGS=--help for choices
	$(call build,release,bench,bench-programs bench-bare)
	@$(PYTHON) -B -m bench $(ARGS)

lint: ## Check formatting and lint; ARGS may name files
	@scripts/install-packages build lint
	@scripts/install-conda-packages clang-tidy-22
	@scripts/lint --jobs $(JOBS) $(ARGS)

format: ## Reformat C and C++
	@scripts/install-packages lint
	@scripts/lint --format $(ARGS)

clean: ## Remove the build directories
	rm -rf build build-asan build-tsan build-coverage build-fuzz build-lint

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-18s %s\n", $$1, $$2 }' Makefile
