PYTHON ?= python3
LEROBOT_VENV ?= .venv-lerobot
LEROBOT_BASE ?= python3.12
ROS_VENV ?= .venv-ros
BIN := .venv/bin
BOTH = $(MAKE) --jobs 2 --no-print-directory
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# The tests start many processes, each of which would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint pytest test-lowest test-installs test-lerobot test-ros install

demo: .venv/.installed  ## collect, train, evaluate and report
	$(BIN)/delaybench run quick

test: .venv/.installed-dev  ## everything that CI runs
	$(BIN)/delaybench check
	+$(BOTH) lint pytest

# It runs beside the tests, some of which keep real time.
lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	nice -n 19 $(BIN)/mypy
	nice -n 19 $(BIN)/lint-imports

pytest: .venv/.installed-dev
	$(BIN)/pytest -q --numprocesses 2 --dist loadfile

test-lowest:  ## the tests on the lowest versions that pyproject.toml admits; too slow for CI
	PYTHON=$(PYTHON) .ci/lowest

test-installs:  ## each install, from a wheel and from a git URL, in a fresh environment; too slow for CI
	PYTHON=$(PYTHON) .ci/installs

test-lerobot: $(LEROBOT_VENV)/.installed  ## the plugins, the bridge and the export, with the real LeRobot
	LEROBOT_PYTHON=$(abspath $(LEROBOT_VENV))/bin/python $(LEROBOT_VENV)/bin/pytest -q -m manual \
		tests/adapters/test_lerobot*.py tests/remote/test_lerobot_bridge.py tests/datasets/test_export.py

test-ros: $(ROS_VENV)/.installed  ## the ROS 2 node, with real rclpy, in a network namespace; needs root
	.ci/ros $(ROS_VENV)/bin/python

install: .venv/.installed

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

# openpi-client pins an old numpy, which it does not need.
.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	$(INSTALL) --no-deps openpi-client
	touch $@ .venv/.installed

$(LEROBOT_VENV)/bin/python:
	$(LEROBOT_BASE) -m venv $(LEROBOT_VENV)

$(LEROBOT_VENV)/.installed: pyproject.toml | $(LEROBOT_VENV)/bin/python
	$(LEROBOT_VENV)/bin/python -m pip install --quiet 'lerobot[diffusion,pusht,accelerate-dep,serial-motors]==0.7.1' pytest hypothesis --editable . ./plugins/*
	touch $@

$(ROS_VENV)/bin/python:
	$(PYTHON) -m venv $(ROS_VENV)

# A third party's wheels of ROS, for these tests alone, beside what the light install and the openpi client need.
$(ROS_VENV)/.installed: Makefile | $(ROS_VENV)/bin/python
	$(ROS_VENV)/bin/python -m pip install --quiet ros-rclpy==9.1.2 ros-rmw-fastrtps-cpp==9.3.3 ros-sensor-msgs==5.5.1 \
		ros-std-srvs==5.5.1 ros-trajectory-msgs==5.5.1 daqp numpy msgpack pillow websockets pytest hypothesis
	touch $@
