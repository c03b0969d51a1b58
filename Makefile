# Every target sets up what it needs. Nova 34 needs Python 3.11 or later: make PYTHON=python3.12
PYTHON ?= python3
NOVA ?= 31
VENV := .venv
BIN := $(VENV)/bin
CLOUD_VENV := build/venv-cloud
DASHBOARD_VENV := build/venv-dashboard
GUEST_FILES := build/guests
GUEST_PACKAGES := qemu-system-x86 qemu-utils libvirt-daemon libvirt-daemon-driver-qemu libvirt-dev \
	genisoimage syslinux syslinux-common mtools fdisk e2fsprogs kmod iproute2
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
FUZZ_SECONDS ?= 60
# The folder with the workloads that docs/performance.md names.
export TRACES ?= ../shared/data
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml)

CORE := $(wildcard libcore/src/*/*.c)
HEADERS := $(wildcard libcore/include/*.h libcore/src/*/*.h)
BINDINGS := $(wildcard pybind/*.c)
CORE_TESTS := $(wildcard tests/core/*.c)
C_SOURCES := $(CORE) $(BINDINGS) $(CORE_TESTS) $(wildcard tests/fuzz/*.c)
FUZZERS := policy snapshot trace
INCLUDES := -Ilibcore/include -Ilibcore/src
C_FLAGS := -std=c11 $(INCLUDES) -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror
PYTHON_FLAGS = -DPy_LIMITED_API=0x030A0000 \
	-isystem $(shell $(BIN)/python -c "import sysconfig; print(sysconfig.get_path('include'))")
PYTEST := $(BIN)/pytest -q -n 3 --dist worksteal --show-capture=stderr
SEEDED := $(BIN)/pytest -q tests/unit -k seeded
SECOND_BUILD := -p tests.unit.second_build --second-build
SANITIZE := -g -O1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
# With GUESTS=1 the cloud has real guests. That needs root, and a network namespace of this name.
NETNS := nova-fairshare
IN_CLOUD = $(if $(GUESTS),ip netns exec $(NETNS)) env GUESTS=$(GUESTS)
CLOUD = $(IN_CLOUD) $(BIN)/python -m tests.testbed.processes

# $(call need,COMMAND,PACKAGES) installs the Debian or Ubuntu packages unless the command succeeds.
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
need = @{ $(1); } >/dev/null 2>&1 || { echo "Installing the system packages: $(2)"; \
	$(SUDO) apt-get update -qq && $(SUDO) env DEBIAN_FRONTEND=noninteractive \
	apt-get install -qq -y $(2) >/dev/null; }

.PHONY: all cloud cloud-programs cloud-down cloud-restart cloud-stop demo test test-core test-python test-nova
.PHONY: test-slow test-azure test-system test-galera test-monitoring test-dist fuzz fuzz-replay dist install
.PHONY: horizon test-dashboard bench bench-cloud lint format clean compiler linters mariadb
.PHONY: test-first-day test-seeds test-no-caches test-sanitized test-faults test-batch
.PHONY: fuzzer guest-programs guest-network test-guests test-guests-quick

# Only compilers run side by side, in a make of their own.
COMPILE = $(MAKE) --no-print-directory --silent --jobs $(shell nproc) COMPILING=1
ifndef COMPILING
.NOTPARALLEL:
endif

all: $(VENV)/.package

demo: all
	$(BIN)/python -m tests.demo

test: test-core test-python

test-core: compiler
	$(call need,pkg-config --exists check,check)
	$(COMPILE) build/test-core
	CK_DEFAULT_TIMEOUT=60 build/test-core

test-python: all
	$(PYTEST) -m "not slow"

test-slow: all
	$(PYTEST) -m "slow and not faults"

# Each call to another service fails or hangs in turn: make test-faults FAULT_SEED=1
test-faults: all
	$(PYTEST) -m faults

test-batch: all
	BATCH_JOBS=500 $(BIN)/pytest -q -s tests/functional/test_batch.py

# The property tests on more seeds: make test-seeds PROPERTY_SEEDS=500
test-seeds: all
	PROPERTY_SEEDS=$(or $(PROPERTY_SEEDS),5000) $(SEEDED) -n 2

# These two put each question of the property tests to a second build, and compare the answers.
test-no-caches: build/no-caches/_core.so
	$(SEEDED) $(SECOND_BUILD) $<

# Python is not built with the sanitizers, and does not free all its memory when it exits.
test-sanitized: build/sanitized/_core.so
	LD_PRELOAD=$$($(CC) -print-file-name=libasan.so) ASAN_OPTIONS=detect_leaks=0 \
		$(SEEDED) --capture=sys $(SECOND_BUILD) $<

# The functional tests on an older Nova: make test-nova NOVA=32, and MARKS="not slow" for fewer.
# Two runs of pytest take every other file each, because pytest-xdist hangs under eventlet.
test-nova: build/venv-nova-$(NOVA)/.installed all
	ls tests/functional/test_*.py | awk '{ half[NR % 2] = half[NR % 2] " " $$0 } \
		END { print half[0]; print half[1] }' | xargs -P 2 -L 1 $(<D)/bin/pytest -q -m "$(MARKS)" \
		--show-capture=stderr

test-azure: all
	AZURE_VMS=500 $(BIN)/pytest -q -s tests/functional/test_azure_trace.py

mariadb:
	$(call need,PATH=$$PATH:/usr/sbin command -v mariadbd,mariadb-server)

cloud-programs: all $(CLOUD_VENV)/.installed mariadb
	$(call need,test -x /usr/lib/rabbitmq/bin/rabbitmq-server,rabbitmq-server)

guest-programs:
	$(call need,dpkg -s $(GUEST_PACKAGES),--no-install-recommends $(GUEST_PACKAGES))

guest-network: guest-programs
	test -e /run/netns/$(NETNS) || ip netns add $(NETNS)
	ip -n $(NETNS) link set lo up

cloud: cloud-programs $(if $(GUESTS),$(GUEST_FILES)/counter.qcow2 $(GUEST_FILES)/python guest-network)
	$(CLOUD) up $(if $(STOCK),stock) || { $(MAKE) cloud-down; exit 1; }
	$(if $(HORIZON),$(MAKE) horizon)

# Adds Horizon to the cloud that is up. `make cloud HORIZON=1` does both.
horizon: $(DASHBOARD_VENV)/.installed
	$(CLOUD) restart horizon
	@$(BIN)/python -m tests.testbed.processes.greet_horizon

# These act on the cloud that is up, of either kind.
horizon cloud-down cloud-restart cloud-stop: \
	GUESTS = $(and $(wildcard build/cloud/instances),$(wildcard /run/netns/$(NETNS)),1)

cloud-down: all
	$(CLOUD) down
	$(if $(GUESTS),ip netns delete $(NETNS))

cloud-restart cloud-stop: all
	$(CLOUD) $(@:cloud-%=%) $(WHAT)

# The README's five steps, on plain Nova.
test-first-day: cloud-programs
	trap '$(MAKE) cloud-down' EXIT; $(MAKE) cloud STOCK=1 && \
		$(BIN)/pytest -q -s tests/system/test_first_day.py

test-system: cloud
	trap '$(MAKE) cloud-down' EXIT; $(BIN)/pytest -q -s tests/system

test-guests test-guests-quick: GUESTS = 1
test-guests-quick: MARKS = not slow
test-guests test-guests-quick:
	trap '$(MAKE) cloud-down' EXIT; $(MAKE) cloud GUESTS=1 && \
		$(IN_CLOUD) $(BIN)/pytest -q -s -m "$(MARKS)" tests/guests

# It leaves a screenshot of every page in build/screenshots.
test-dashboard: $(DASHBOARD_VENV)/.installed cloud-programs
	$(call need,chromium --version && chromedriver --version,chromium chromium-driver)
	trap '$(MAKE) cloud-down' EXIT; $(MAKE) cloud HORIZON=1 && \
		$(DASHBOARD_VENV)/bin/pytest -q -s tests/dashboard

test-galera: cloud-programs
	$(call need,test -f /usr/lib/galera/libgalera_smm.so,galera-4)
	trap '$(MAKE) cloud-down' EXIT; $(CLOUD) up galera && \
		$(BIN)/pytest -q -s tests/system/test_galera.py

# Grafana's queries and the alert rules, on a real Prometheus.
test-monitoring: all
	$(call need,prometheus --version && promtool --version,--no-install-recommends prometheus)
	$(BIN)/pytest -q --show-capture=stderr tests/monitoring

# The wheel in a new environment that has Nova and no checkout, and libcore as `install` leaves it.
test-dist: dist
	$(BIN)/python -m tests.packaging $(PYTHON)

fuzzer: compiler
	$(call need,clang --version,clang)
	$(call need,ls $$(clang -print-resource-dir)/lib/*/libclang_rt.fuzzer*,libclang-rt-dev)
	$(COMPILE) build/fuzz

fuzz: fuzzer
	for reader in $(FUZZERS); do mkdir -p build/corpus/$$reader && FUZZ=$$reader build/fuzz \
		-timeout=20 -max_total_time=$(FUZZ_SECONDS) -max_len=4096 -dict=tests/fuzz/words.dict \
		-artifact_prefix=build/ build/corpus/$$reader tests/fuzz/$$reader || exit; done

fuzz-replay: fuzzer
	for reader in $(FUZZERS); do FUZZ=$$reader build/fuzz tests/fuzz/$$reader/* || exit; done

bench: bench-round bench-plugins bench-simulator bench-scale bench-commands bench-usage \
	bench-idle bench-report bench-cloud

bench-%: all
	$(BIN)/python -W ignore -m tests.bench.$*

bench-scale bench-idle: mariadb

bench-cloud: cloud
	trap '$(MAKE) cloud-down' EXIT; $(BIN)/python -m tests.bench.cloud

# The wheel is built from the sdist, and auditwheel then copies jansson into it.
dist: $(VENV)/.tools
	rm -rf dist build/dist
	mkdir -p build
	$(BIN)/python -m build --outdir build/dist . >build/dist.log
	PATH=$(abspath $(BIN)):$$PATH auditwheel repair --wheel-dir dist build/dist/*.whl
	cp build/dist/*.tar.gz dist/

install: build/libfairshare.so.0
	install -D -m 644 libcore/include/fairshare.h $(DESTDIR)$(PREFIX)/include/fairshare.h
	install -D -m 755 $< $(DESTDIR)$(LIBDIR)/libfairshare.so.0
	ln -sf libfairshare.so.0 $(DESTDIR)$(LIBDIR)/libfairshare.so
	install -d $(DESTDIR)$(LIBDIR)/pkgconfig
	sed -e 's|@PREFIX@|$(PREFIX)|' -e 's|@LIBDIR@|$(LIBDIR)|' -e 's|@VERSION@|$(VERSION)|' \
		libcore/fairshare.pc.in >$(DESTDIR)$(LIBDIR)/pkgconfig/fairshare.pc

lint: all linters
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/stubtest --mypy-config-file pyproject.toml nova_fairshare._core
	$(BIN)/python tests/core/check_layers.py libcore/src
	clang-format --dry-run -Werror $(C_SOURCES) $(HEADERS) tests/core/*.h
	printf '%s\n' $(C_SOURCES) | \
		xargs -P 2 -I FILE clang-tidy --quiet FILE -- $(C_FLAGS) $(PYTHON_FLAGS)

format: all linters
	$(BIN)/ruff format
	clang-format -i $(C_SOURCES) $(HEADERS) tests/core/*.h

clean:
	rm -rf $(VENV) build dist nova_plugin/*.egg-info nova_plugin/nova_fairshare/*.so

compiler:
	$(call need,$(CC) --version && pkg-config --version,build-essential pkg-config)
	$(call need,pkg-config --exists jansson,libjansson-dev)

linters: compiler
	$(call need,pkg-config --exists check,check)
	$(call need,clang-format --version && clang-tidy --version,clang-format clang-tidy)

$(VENV)/.tools: requirements-dev.txt | compiler
	$(call need,$(PYTHON) -c "import ensurepip",$(notdir $(PYTHON))-venv)
	$(call need,test -f "$$($(PYTHON) -c "import sysconfig; print(sysconfig.get_path('include'))")/Python.h",$(notdir $(PYTHON))-dev)
	@echo "Installing Nova, Placement and the test tools into $(VENV)"
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -r $<
	@touch $@

$(VENV)/.package: $(VENV)/.tools pyproject.toml setup.py $(CORE) $(HEADERS) $(BINDINGS)
	$(BIN)/pip install --quiet --editable .
	@touch $@

build/venv-nova-%/.installed: tests/releases/nova-%.txt pyproject.toml | $(VENV)/.package
	@echo "Installing Nova $* into $(@D)"
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet -r $< aiosmtpd pytest --editable .
	@touch $@

$(CLOUD_VENV)/.installed: tests/testbed/processes/requirements.txt pyproject.toml | $(VENV)/.package
	@echo "Installing Keystone, Glance, Neutron, Cinder and the openstack client into $(CLOUD_VENV)"
	$(PYTHON) -m venv $(CLOUD_VENV)
	$(CLOUD_VENV)/bin/pip install --quiet -r $< --editable .
	@touch $@

$(DASHBOARD_VENV)/.installed: tests/dashboard/requirements.txt pyproject.toml | $(VENV)/.package
	@echo "Installing Horizon and Selenium into $(@D)"
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet -r $< --editable '.[dashboard]'
	ln -sf $(abspath nova_plugin/nova_fairshare_dashboard/enabled/_1900_fairshare.py) \
		$(@D)/lib/python*/site-packages/openstack_dashboard/local/enabled/
	@touch $@

# Only the compute services get libvirt's binding.
$(GUEST_FILES)/python: | $(VENV)/.tools guest-programs
	$(BIN)/pip install --quiet --target $@ libvirt-python

$(GUEST_FILES)/counter.qcow2: $(addprefix tests/testbed/processes/guests/,make_image init) | guest-programs
	$(SUDO) apt-get update -qq
	@mkdir -p $(@D)
	$< $@

build/checked/%.o: %.c Makefile
	mkdir -p $(@D)
	$(CC) $(C_FLAGS) $(SANITIZE) -DFS_CHUNK=0 -MMD -MP -c -o $@ $< $$(pkg-config --cflags check jansson)

build/test-core: $(patsubst %.c,build/checked/%.o,$(CORE) $(CORE_TESTS))
	$(CC) $(SANITIZE) -Wl,--wrap=calloc,--wrap=realloc -o $@ $^ $$(pkg-config --libs check jansson) -lm

build/no-caches/_core.so: BUILD_FLAGS := -O2 -DFS_NO_CACHES
build/sanitized/_core.so: BUILD_FLAGS := $(SANITIZE) -DFS_CHUNK=0
build/%/_core.so: $(CORE) $(HEADERS) $(BINDINGS) | all
	@mkdir -p $(@D)
	$(CC) -std=c11 $(INCLUDES) $(PYTHON_FLAGS) $(BUILD_FLAGS) -shared -fPIC -fvisibility=hidden \
		-o $@ $(CORE) $(BINDINGS) $$(pkg-config --cflags --libs jansson) -lm

build/libfairshare.so.0: $(CORE) $(HEADERS) | compiler
	@mkdir -p build
	$(CC) -std=c11 -O2 $(CFLAGS) $(INCLUDES) -shared -fPIC -fvisibility=hidden -DFS_SHARED \
		-Wl,-soname,$(@F) -o $@ $(CORE) $(LDFLAGS) $$(pkg-config --cflags --libs jansson) -lm

build/fuzzed/%.o: %.c Makefile
	mkdir -p $(@D)
	clang $(C_FLAGS) $(SANITIZE) -fsanitize=fuzzer-no-link -DFS_CHUNK=0 -MMD -MP -c -o $@ $< \
		$$(pkg-config --cflags jansson)

build/fuzz: $(patsubst %.c,build/fuzzed/%.o,$(CORE) tests/fuzz/fuzz.c)
	clang $(SANITIZE) -fsanitize=fuzzer -o $@ $^ $$(pkg-config --libs jansson) -lm

-include $(wildcard $(C_SOURCES:%.c=build/checked/%.d) $(C_SOURCES:%.c=build/fuzzed/%.d))
