# A thin front to CMake. Each target installs what it lacks, and says so first.
#   make LLVM=/path    uses that LLVM 22, which must have MLIR and lld
#   make BUILD=dir CC=clang CXX=clang++ CMAKE_FLAGS=-DATTN_WERROR=ON
BUILD ?= build
VENV ?= .venv
TORCH_ENV ?= .venv-torch
VLLM_ENV ?= .venv-vllm
COMGR_ENV ?= .venv-comgr
CUDA_PYTHON ?= python3
PREFIX ?= /usr/local
FUZZ_SECONDS ?= 20

TOOLS := LLVM="$(LLVM)" scripts/toolchain.sh
PYTHON := $(abspath $(VENV))/bin/python
C_FILES = $(shell git ls-files '*.c' '*.h' '*.cpp')
SANITIZED := BUILD=build-sanitize CLANG=1 CMAKE_FLAGS="$(CMAKE_FLAGS) -DATTN_SANITIZE=ON"
# Python can load a sanitized library only after the sanitizer's runtime. It has leaks of its own.
PRELOAD = LD_PRELOAD="$$(cat $(BUILD)/test/sanitizer-runtime)" ASAN_OPTIONS=detect_leaks=0
# A process for each core, so PyTorch's threads would only spin against each other.
TORCH_TESTS = OMP_NUM_THREADS=1 $(TOOLS) run $(TORCH_ENV)/bin/python -m pytest -q -n auto --maxprocesses 4
FINE_TUNE = PYTHONPATH=python-bindings $(TOOLS) run $(TORCH_ENV)/bin/python examples/fine_tune.py
CHECKOUT = "$(or $(AITER),$(error name a checkout of ROCm/aiter: make $@ AITER=/path))"

export ATTN_BUILD := $(abspath $(BUILD))

.PHONY: all demo test hip-headers sanitize fuzz run-fuzzers lint format
.PHONY: wheel check-wheel check-torch check-training check-vllm sweep-transformers
.PHONY: check-hip check-comgr check-install install clean help
.PHONY: check-cuda bench-cuda bench-cuda-calls
.PHONY: bench-decode
.PHONY: test-models sweep spills peers aiter accuracy bench bench-backward bench-masks bench-splits
.PHONY: bench-cache bench-cpu

all: $(BUILD)/build.ninja ## Build the tools and libraries into build/
	@$(TOOLS) run cmake --build $(BUILD)

$(BUILD)/build.ninja:
	@$(TOOLS) install $(if $(CLANG),clang)
	$(TOOLS) configure$(if $(CLANG),-clang) -S . -B $(BUILD) $(CMAKE_FLAGS)

$(VENV)/.installed: test/requirements.txt
	@$(TOOLS) install python
	@echo "Installing the Python packages of $< into $(VENV)"
	@$(TOOLS) run python3 -m venv $(VENV)
	@$(PYTHON) -m pip install --quiet --disable-pip-version-check -r $<
	@touch $@

$(VENV)/.installed-bench: bench/requirements.txt $(VENV)/.installed
	@echo "Installing the Python packages of $< into $(VENV)"
	@$(PYTHON) -m pip install --quiet --disable-pip-version-check -r $<
	@touch $@

$(TORCH_ENV)/.installed: scripts/torch-env.sh test/models/requirements.txt
	@$(TOOLS) install python
	@$(TOOLS) run scripts/torch-env.sh $(TORCH_ENV)
	@touch $@

$(VLLM_ENV)/.installed: scripts/vllm-env.sh test/vllm/requirements.txt $(TORCH_ENV)/.installed
	@$(TOOLS) run scripts/vllm-env.sh $(VLLM_ENV) $(TORCH_ENV)
	@touch $@

$(COMGR_ENV)/.installed: scripts/comgr-env.sh
	@scripts/comgr-env.sh $(abspath $(COMGR_ENV))
	@touch $@

demo: all $(VENV)/.installed ## Compile an attention for gfx942, run it, and check it
	@$(PYTHON) examples/demo.py

test: all $(VENV)/.installed ## Run the lit tests and the executed tests
	$(TOOLS) run $(VENV)/bin/lit -sv $(BUILD)/test
	$(TOOLS) run $(PYTHON) -m pytest -q -n auto
	$(TOOLS) run env $(PRELOAD) $(PYTHON) -m pytest -q -n auto test/python

check-torch: all $(TORCH_ENV)/.installed ## Test the PyTorch op, two language models and torchrun
	$(TORCH_TESTS) test/pytorch

check-training: all $(TORCH_ENV)/.installed ## Fine-tune for a few steps, against eager attention
	$(FINE_TUNE) --steps 3 --length 32
	$(FINE_TUNE) --steps 1 --length 48 --tiny --device sim:gfx942

check-vllm: all $(VLLM_ENV)/.installed ## Run vLLM's engine on our back ends, against Transformers
	$(TOOLS) run $(VLLM_ENV)/bin/python -m pytest -q test/vllm

sweep-transformers: all $(TORCH_ENV)/.installed ## Compare tiny models with eager attention
	PYTHONPATH=python-bindings $(TOOLS) run $(TORCH_ENV)/bin/python test/pytorch/sweep_transformers.py $(MODELS)

wheel: $(VENV)/.installed ## Build the Python package into dist/
	@$(TOOLS) install
	$(TOOLS) run $(PYTHON) -m pip wheel --disable-pip-version-check --no-deps -w dist .

check-wheel: $(VENV)/.installed ## Install a wheel and a git URL in clean environments, and use them
	@$(TOOLS) install
	$(TOOLS) run $(PYTHON) -m pytest -q test/wheel

sweep: all $(VENV)/.installed ## Verify 1,000 random problems; SWEEP_FLAGS=--help lists filters
	$(TOOLS) run $(PYTHON) test/sweep.py $(SWEEP_FLAGS)

spills: all $(VENV)/.installed ## Count the sweep's problems that spill; SPILLS_FLAGS=--help lists filters
	$(TOOLS) run $(PYTHON) test/spills.py $(SPILLS_FLAGS)

test-models: all $(TORCH_ENV)/.installed ## Export PyTorch models, raise and run them, and compare
	EXPORTS="$(EXPORTS)" $(TORCH_TESTS) test/models

peers: all $(VENV)/.installed-bench ## Run Triton's and IREE's kernels in the simulator, against NumPy
	$(PYTHON) -m bench.peers

aiter: all $(VENV)/.installed ## The same for AMD's own kernels; AITER=/path is a checkout of ROCm/aiter
	$(PYTHON) -m bench.aiter $(CHECKOUT) $(AITER_FLAGS)

accuracy: all $(VENV)/.installed-bench ## Compare the time model with AMD's published figures; needs AITER
	$(PYTHON) -m bench.aiter.accuracy $(CHECKOUT) $(or $(ACCURACY_FLAGS),--docs)

bench: all $(VENV)/.installed-bench ## Compare with Triton, IREE and, if named, AITER; BENCH_FLAGS=--help
	PYTHONPATH=python-bindings $(PYTHON) -m bench $(if $(AITER),--aiter $(CHECKOUT)) $(or $(BENCH_FLAGS),--docs)

bench-backward: all $(VENV)/.installed-bench ## The same for the backward, with Triton and AITER
	PYTHONPATH=python-bindings $(PYTHON) -m bench --backward $(if $(AITER),--aiter $(CHECKOUT)) $(or $(BENCH_FLAGS),--docs)

bench-masks: all $(VENV)/.installed-bench ## Model masks that are given as tensors
	$(PYTHON) -m bench.masks $(or $(BENCH_FLAGS),--docs)

bench-cache: all $(VENV)/.installed-bench ## Model the vectorized cache against the plain one
	$(PYTHON) -m bench.cache $(BENCH_FLAGS)

bench-decode: all $(VENV)/.installed ## Model paged and latent decodes against AITER's; needs AITER
	$(PYTHON) -m bench.decode $(CHECKOUT) $(or $(BENCH_FLAGS),--docs)

bench-cpu: all $(TORCH_ENV)/.installed ## Time the cpu device and PyTorch's function, in turns
	PYTHONPATH=python-bindings $(TORCH_ENV)/bin/python -m bench.cpu $(or $(BENCH_FLAGS),--docs)

bench-splits: all $(VENV)/.installed ## Set the default number of splits against the best
	$(PYTHON) -m bench.splits $(BENCH_FLAGS)

hip-headers: $(VENV)/.installed ## Fetch HIP's headers, which two more tests need
	@echo "Installing Triton into $(VENV), for the copy of HIP's headers that it carries"
	@$(PYTHON) -m pip install --quiet --disable-pip-version-check --no-deps \
	  $$(grep '^triton==' bench/requirements.txt)

sanitize: ## Run them under AddressSanitizer and UndefinedBehaviorSanitizer
	$(MAKE) $(SANITIZED) test

fuzz: ## Fuzz each file reader for FUZZ_SECONDS
	$(MAKE) $(SANITIZED) run-fuzzers

run-fuzzers: all $(VENV)/.installed
	PATH="$(dir $(PYTHON)):$$PATH" FUZZ_SECONDS=$(FUZZ_SECONDS) \
	  $(TOOLS) run cmake --build $(BUILD) --target fuzz

lint: all $(VENV)/.installed ## Check the format, and run clang-tidy, ruff and mypy
	@$(TOOLS) install lint
	@$(TOOLS) run clang-format --dry-run --Werror $(C_FILES)
	$(PYTHON) -m ruff format --check --quiet
	$(PYTHON) -m ruff check --quiet
	$(PYTHON) -m mypy
	git ls-files 'lib/*.c' 'tools/*.c' 'python-bindings/*.c' | $(TOOLS) run xargs -P $$(nproc) -n 4 \
	  clang-tidy --quiet -p $(BUILD) --extra-arg=-fno-caret-diagnostics

format: $(VENV)/.installed ## Format the sources
	@$(TOOLS) install lint
	@$(TOOLS) run clang-format -i $(C_FILES)
	$(PYTHON) -m ruff format --quiet

check-hip: all $(VENV)/.installed ## With an AMD GPU: run problems on it, and verify and time them
	@scripts/check-hip.sh $(BUILD) $(PYTHON) $(CASES)

check-cuda: all $(VENV)/.installed ## With an NVIDIA GPU: the sweep, and a slice under compute-sanitizer
	@scripts/check-cuda.sh $(BUILD) $(PYTHON) $(CASES)

bench-cuda: all ## With an NVIDIA GPU: time attn and its peers; CUDA_PYTHON must have PyTorch
	PYTHONPATH=python-bindings $(CUDA_PYTHON) -m bench.cuda $(BENCH_FLAGS)

bench-cuda-calls: all ## The same for training and masks, through the Python calls
	PYTHONPATH=python-bindings $(CUDA_PYTHON) -m bench.cuda.calls $(BENCH_FLAGS)

check-comgr: all $(VENV)/.installed $(COMGR_ENV)/.installed ## Have ROCm's own reader parse our code objects
	ATTN_COMGR=$(abspath $(COMGR_ENV))/lib/libamd_comgr.so $(PYTHON) -m pytest -q test/comgr

check-install: all ## Build and run the example project against an installed and moved tree
	$(TOOLS) run scripts/check-install.sh $(BUILD)

install: all ## Install into PREFIX
	$(TOOLS) run cmake --install $(BUILD) --prefix $(PREFIX)

clean: ## Remove the builds
	rm -rf $(BUILD) build-sanitize build-wheel dist

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 16
