# Any Python 3 with venv. It only installs uv, where that is absent.
PYTHON ?= python3
# The build of torch, as uv's --torch-backend names it: cpu, auto, cu130 and so on.
TORCH ?= cpu

BIN := .venv/bin
UV := $(or $(shell command -v uv),.uv/bin/uv)
INSTALL := $(UV) pip install --python .venv --constraints constraints.txt
LATEST_PYTHON := 3.15

.PHONY: env gpu lock demo test test-core soak lint docs

env: .venv/installed

.uv/bin/uv:
	$(PYTHON) -m venv .uv
	.uv/bin/python -m pip install --quiet uv

# uv reads .python-version, and downloads that interpreter if the machine lacks it.
.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --clear --no-project .venv

# The second install keeps the first one's torch. PyPI's own build for Linux needs CUDA's libraries.
.venv/installed: .venv/pyvenv.cfg setup.py constraints.txt | $(UV)
	$(INSTALL) --torch-backend $(TORCH) torch torchvision \
	  || echo "Cannot install torch's '$(TORCH)' build; installing PyPI's, with 4 GB of CUDA."
	$(INSTALL) --editable ".[ros,sim,networks,cluster,dev]"
	touch $@

# ONNX Runtime's two builds own the same files, so one must go before the other is installed.
gpu: env | $(UV)
	$(UV) pip uninstall --python .venv onnxruntime onnxruntime-gpu torch torchvision
	$(INSTALL) torch torchvision \
	  "$$(sed -n 's/^onnxruntime==/onnxruntime-gpu[cuda,cudnn]==/p' constraints.txt)"

lock: | $(UV)
	$(UV) pip compile setup.py --all-extras --universal --upgrade --no-annotate --quiet \
	  --python-version "$$(cat .python-version)" --custom-compile-command "make lock" \
	  --output-file constraints.txt

demo: env
	$(BIN)/avision demo

test: env
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

# The core alone, on the Python that the extras have no builds for yet.
test-core: | $(UV)
	$(UV) venv --clear --no-project --python $(LATEST_PYTHON) .venv-core
	$(UV) pip install --python .venv-core --constraints constraints.txt --editable . hypothesis pytest
	.venv-core/bin/python -m pytest test/install/test_core.py

soak: env
	$(BIN)/python -m avision_ros.tools.soak

lint: env
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: env
	$(BIN)/python -m avision_ros.tools.node_reference > docs/nodes.md
	$(BIN)/python -m avision_ros.tools.api_reference > docs/api.md
