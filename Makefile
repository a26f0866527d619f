PYTHON ?= python3
BIN := .venv/bin
# Without bytecode every start of the command takes twice as long.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow lint examples bench

demo: .venv/installed
	$(BIN)/deploy demo

test: .venv/installed-dev
	$(BIN)/python tools/setup_tests.py
	$(BIN)/pytest -n auto -m 'not slow' $(ARGS)

test-slow: .venv/installed-dev .envs/peers/bin/ansible-playbook
	$(BIN)/python tools/setup_tests.py
	$(BIN)/python tools/build_guest.py
	$(BIN)/pytest -n auto --dist loadgroup -m slow $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

examples: .venv/installed-dev
	$(BIN)/python tools/write_examples.py $(PAGES)

BENCHMARKS ?= startup main_job photos loaded transfer scale playbook timer decode memory convert verdicts \
	known_faults conversion_verdicts bisection trend

bench: .venv/installed-dev .envs/peers/bin/ansible-playbook
	$(BIN)/python tools/setup_tests.py
	status=0; for name in $(BENCHMARKS); do \
		PATH="$$PATH:$(CURDIR)/.envs/peers/bin" $(BIN)/python benchmarks/$$name.py || status=1; \
	done; exit $$status

.envs/peers/bin/ansible-playbook:
	$(PYTHON) -m venv .envs/peers
	.envs/peers/bin/python -m pip install -q 'ansible-core<2.20'

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[dev]'
	touch $@ .venv/installed
