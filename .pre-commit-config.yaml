# The hooks use the tools of the active environment, so they agree with .ci/run. Install the extra `dev` first.
repos:
  - repo: local
    hooks:
      - id: ruff
        name: ruff
        entry: ruff check --force-exclude
        language: system
        types_or: [python, jupyter]
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: system
        types_or: [python, jupyter]
      - id: mypy
        name: mypy
        entry: mypy src
        language: system
        files: ^src/
        pass_filenames: false
      - id: imports
        name: direction of imports
        entry: lint-imports
        language: system
        files: ^src/
        pass_filenames: false
      - id: script
        name: the report's script
        entry: npm run --silent check
        language: system
        files: ^src/coassoc/report/assets/
        pass_filenames: false
