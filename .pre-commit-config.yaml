# `pre-commit install` runs these before each commit. Keep the versions the same as in .ci/lint.txt.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --force-exclude
        language: python
        additional_dependencies: &ruff ["ruff==0.17.*"]
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: python
        additional_dependencies: *ruff
        types_or: [python, markdown]
      - id: mypy
        name: mypy
        entry: mypy
        language: python
        # The others bring the types of what the source imports.
        additional_dependencies: ["mypy==2.5.*", types-protobuf, protobuf, numpy, absl-py, ml_dtypes]
        types: [python]
        pass_filenames: false
