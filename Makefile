RECENT := -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2> /dev/null
# macOS's own python3 is too old, and a newer one often has only its numbered name.
PYTHON ?= $(firstword $(foreach name,python3 python3.11 python3.12 python3.13 python3.14,\
	$(shell $(name) $(RECENT) && echo $(name))) python3)
BIN := .venv/bin
# The pinned versions have no wheels for Python 3.15 or later, which gets the newest ones instead.
PINS = $$($(BIN)/python -c 'import sys; print("--constraint=constraints.txt" * (sys.version_info < (3, 15)))')
INSTALL = $(BIN)/python -m pip install --quiet $(PINS) --editable
PYTEST := -m pytest --quiet --numprocesses auto --maxprocesses 4 --dist worksteal

# A second environment, with each requirement of setup.cfg at its lower bound. The tests' own tools stay as pinned.
FLOORS := .venv/floors
FLOOR_TOOLS := hypothesis|librosa|markdown-it-py|playwright|pytest|pytest-xdist|tensorboard|TextGrid
# The tests that lean on those libraries most.
FLOOR_TESTS := tests/audio/test_audio.py tests/backends tests/cli/test_transcripts.py tests/data tests/export \
	tests/io/test_hub_requests.py tests/loading tests/teachers tests/web/test_server.py \
	tests/corpus/test_corpus_sources.py tests/extraction/test_pipeline.py \
	tests/evaluation/test_evaluation_models.py tests/training/test_training_hub.py

.PHONY: demo test test-floors gpu lint

demo: .venv/installed
	$(BIN)/ps4 demo

test: .venv/installed-test
	$(BIN)/python $(PYTEST)

test-floors: $(FLOORS)/installed
	$(FLOORS)/bin/python $(PYTEST) $(FLOOR_TESTS)

# It installs and downloads nothing, so a GPU image keeps its own PyTorch. BENCHMARKS holds flags for the first two benchmarks.
GPU_PYTHON = PYTHONPATH=. HF_HUB_OFFLINE=1 $(firstword $(wildcard $(BIN)/python) $(PYTHON))
gpu:
	@$(GPU_PYTHON) -c 'import sys, torch; torch.cuda.is_available() or sys.exit("PyTorch finds no CUDA device")'
	status=0; \
	$(GPU_PYTHON) -m pytest --quiet --tb=short tests/backends/test_cuda.py || status=1; \
	$(GPU_PYTHON) benchmarks/extraction.py --device cuda --cases 3 16x9-12 16x12-12 600 200x5-20 \
		--batch-sizes 0 4 --baseline-seconds 300 $(BENCHMARKS) || status=1; \
	$(GPU_PYTHON) benchmarks/training.py --whisper large-v3 --batch-size 4 --seconds 5 30 --steps 6 \
		$(BENCHMARKS) || status=1; \
	$(GPU_PYTHON) benchmarks/supervised.py --config small --speech_folder ps4_hf/pretrained/voices || status=1; \
	exit $$status

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Without Debian's python3-venv, a failed attempt leaves a python but no pip.
$(BIN)/pip:
	@$(PYTHON) $(RECENT) || { echo "ps4-hf needs Python 3.11 or later: make PYTHON=/path/to/python3" >&2; exit 1; }
	$(PYTHON) -m venv .venv

.venv/installed: setup.cfg constraints.txt | $(BIN)/pip
	@echo "Installing into .venv; the first time takes a few minutes."
	@$(INSTALL) .
	@touch $@

.venv/installed-test: setup.cfg constraints.txt | $(BIN)/pip
	@echo "Installing into .venv; the first time takes a few minutes."
	@$(INSTALL) ".[test]"
	@touch $@ .venv/installed

# The oldest versions have wheels only for the oldest Python. uv installs even PyTorch's CUDA build in seconds.
$(FLOORS)/installed: setup.cfg constraints.txt | .venv/installed-test
	$(BIN)/uv venv --quiet --clear --seed --python 3.11 $(FLOORS)
	$(BIN)/uv pip install --quiet --python $(FLOORS) --resolution lowest-direct \
		--editable ".[corpus,onnx,train,web,zipformer]" $$(grep -E '^($(FLOOR_TOOLS))==' constraints.txt)
	@touch $@
