import pickle
import warnings
from contextlib import nullcontext

import pytest

from coassoc.cli import _copying, _patch, _writer


@pytest.fixture(autouse=True)
def _write_in_this_process(monkeypatch):
    """Avoid the startup time of the writer process. Tests that run the command as a subprocess use it."""

    def write_output(_process, source, destination, patch):
        with warnings.catch_warnings(action="ignore"), _copying.open_copy(source, destination) as root:
            _patch.apply_patch(root, pickle.loads(pickle.dumps(patch)))

    monkeypatch.setattr(_writer, "start_process", nullcontext)
    monkeypatch.setattr(_writer, "write_output", write_output)
