# The checks of `make lint`, each run only when a file that it reads has changed. The hooks use the
# environment that `make lint` sets up, so run that once first. They download nothing.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venvs/lint/bin/ruff check --force-exclude
        language: system
        types_or: [python, pyi]
      - id: ruff-format
        name: ruff format
        entry: .venvs/lint/bin/ruff format --force-exclude
        language: system
        types_or: [python, pyi, markdown]
      - id: mypy
        name: mypy
        entry: .venvs/lint/bin/mypy
        language: system
        files: ^(src/|pyproject\.toml$)
        pass_filenames: false
      - id: import-linter
        name: import-linter
        entry: .venvs/lint/bin/lint-imports --no-cache
        language: system
        files: ^(src/|pyproject\.toml$)
        pass_filenames: false
      - id: clang-format
        name: clang-format
        entry: .venvs/lint/bin/clang-format -i
        language: system
        files: \.(cpp|h)$
      - id: actionlint
        name: actionlint, if it is installed
        entry: sh -c '! command -v actionlint >/dev/null || actionlint'
        language: system
        files: ^\.github/workflows/
        pass_filenames: false
      # Only the Makefile can rebuild the extensions and read what the compiler said.
      - id: compiler-warnings
        name: compiler warnings
        entry: make lint
        language: system
        files: ^(native/|CMakeLists\.txt$)
        pass_filenames: false
