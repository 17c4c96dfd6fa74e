# Each job first installs what it needs and the machine lacks, and says so: see scripts/install.sh.

export CARGO_TARGET_DIR ?= $(CURDIR)/target
PYTHON_ENV := $(abspath $(CARGO_TARGET_DIR))/python
SCRATCH := $(abspath $(CARGO_TARGET_DIR))/scratch
INSTALL := sh scripts/install.sh "$(PYTHON_ENV)"
PEERS_ENV := $(abspath $(CARGO_TARGET_DIR))/peers
INSTALL_PEERS := sh scripts/install.sh "$(PEERS_ENV)"
BOOST_PEER := $(PEERS_ENV)/lib/libboost_peer.so
PREFIX ?= /usr/local
SEED := 0
COUNT := 2000
FIGURES := $(abspath $(CARGO_TARGET_DIR))/figures/$(or $(DEVICE),cpu)
ON_DEVICE := $(if $(DEVICE),CLTAILOR_DEVICE="$(DEVICE)")
PROBE := cargo run --release --locked --quiet --package cltailor-probe-example --

# Keeps a command, and the drivers that it loads, away from the user's caches, settings and choice of device.
ISOLATED := env -u CLTAILOR_DEVICE -u CLTAILOR_ENABLED \
	PATH="$(PYTHON_ENV)/bin:$$PATH" \
	CLTAILOR_CONFIG="$(SCRATCH)/config" \
	CLTAILOR_CACHE="$(SCRATCH)/cache/cltailor" \
	XDG_CACHE_HOME="$(SCRATCH)/cache" \
	POCL_CACHE_DIR="$(SCRATCH)/cache/pocl" \
	MESA_SHADER_CACHE_DIR="$(SCRATCH)/cache/mesa" \
	CUDA_CACHE_PATH="$(SCRATCH)/cache/cuda"

.PHONY: demo test sweep random test-remote bench compare lint install-capi

# With no driver, and no way to install one, the demo runs on the reference evaluator.
demo:
	@$(INSTALL) compiler
	cargo build --release --locked --package cltailor-probe-example
	@$(PROBE) --device >/dev/null 2>&1 || $(INSTALL) driver || true
	@mkdir -p target/demo
	@$(PROBE) examples/probe/programs/contour.probe target/demo/contour.png
	@$(PROBE) examples/probe/programs/gyroid.probe target/demo/gyroid.png

test:
	@$(INSTALL) compiler driver test-tools python
	@mkdir -p "$(SCRATCH)/cache"
	$(ISOLATED) cargo test --workspace --locked --no-fail-fast
	$(ISOLATED) python3 -B -m benches.peers applications --check --no-peers --command "$(CARGO_TARGET_DIR)/debug/cltailor"

# Every variant and every built-in against the evaluator, and the other tests that are too long for `make test`.
# `make sweep DEVICE=gpu` chooses the device.
sweep:
	@$(INSTALL) compiler driver test-tools
	@mkdir -p "$(SCRATCH)/cache"
	$(ISOLATED) $(ON_DEVICE) cargo test --profile checked --locked --test sweep -- --ignored --nocapture --test-threads 1
	$(ISOLATED) $(ON_DEVICE) cargo test --profile checked --locked --test device --test generated -- --ignored --skip drivers::
	$(ISOLATED) cargo test --profile checked --locked --test random plans:: -- --ignored
	$(ISOLATED) CLTAILOR_RANDOM_COUNT=400 cargo test --profile checked --locked --test random oclgrind_agrees

# Random programs with random schedules: `make random COUNT=500 SEED=2000 DEVICE=gpu`.
random:
	@$(INSTALL) compiler driver
	@mkdir -p "$(SCRATCH)/cache"
	$(ISOLATED) $(ON_DEVICE) CLTAILOR_RANDOM_SEED=$(SEED) CLTAILOR_RANDOM_COUNT=$(COUNT) \
		cargo test --profile checked --locked --test random devices_agree -- --nocapture

test-remote:
	@$(INSTALL) compiler driver
	@mkdir -p "$(SCRATCH)/cache"
	$(ISOLATED) sh scripts/test-remote.sh "$(abspath $(CARGO_TARGET_DIR))/pocl-remote"

bench:
	@$(INSTALL) compiler driver
	@mkdir -p "$(SCRATCH)/cache"
	$(ISOLATED) cargo bench --workspace --locked

# cltailor beside its peers: `make compare DEVICE=gpu ONLY="yardstick lu"`. See benches/README.md.
# A peer that cannot be installed or built does not stop the run, which names it as missing.
compare:
	@$(INSTALL_PEERS) compiler driver python-peers $(if $(filter gpu,$(DEVICE)),$(if $(shell command -v nvidia-smi),cuda-peers))
	@$(INSTALL_PEERS) opencl-peers && $(MAKE) --silent "$(BOOST_PEER)" || true
	$(if $(CLTAILOR),,cargo build --release --locked --bin cltailor)
	@mkdir -p "$(SCRATCH)/cache"
	@$(ISOLATED) BOOST_PEER="$(BOOST_PEER)" "$(PEERS_ENV)/bin/python" -Bu -m benches.peers $(ONLY) $(FLAGS) \
		--command "$(or $(CLTAILOR),$(CARGO_TARGET_DIR)/release/cltailor)" --device $(or $(DEVICE),cpu) --out "$(FIGURES)"

$(BOOST_PEER): benches/peers/yardstick/boost_peer.cpp
	$(CXX) -O2 -shared -fPIC -DCL_TARGET_OPENCL_VERSION=120 $< -o "$@" -lOpenCL

lint:
	@$(INSTALL) compiler linters python
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	cargo clippy --package cltailor --no-default-features --locked -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc --workspace --no-deps --locked
	"$(PYTHON_ENV)/bin/ruff" check --no-cache --line-length 120 .
	"$(PYTHON_ENV)/bin/ruff" format --no-cache --line-length 120 --check .
	git ls-files -z '*.py' | xargs -0 -r "$(PYTHON_ENV)/bin/mypy" --strict --cache-dir "$(SCRATCH)/mypy"

install-capi:
	cargo build --release --locked --package cltailor-capi
	sh capi/install.sh "$(CARGO_TARGET_DIR)/release" "$(DESTDIR)$(PREFIX)" "$$(cargo pkgid cltailor-capi | sed 's/.*[@#]//')"
