import os
import shutil
import subprocess
import sys
from pathlib import Path

from coassoc._kernels import jit

PROGRAM = """
from kernels import example, jit
print(jit.is_cache_empty(example.read_constant), example.read_constant())
"""
KERNEL = """
from .constants import VALUE
from .jit import kernel

@kernel()
def read_constant():
    return VALUE
"""


def test_cache_is_invalidated_only_by_source_changes(tmp_path):
    package = tmp_path / "kernels"
    package.mkdir()
    shutil.copy(Path(jit.__file__), package)
    (package / "example.py").write_text(KERNEL)

    def run_program(value):
        (package / "constants.py").write_text(f"VALUE = {value}")
        os.utime(package / "example.py")  # as a reinstall does
        return subprocess.check_output([sys.executable, "-B", "-c", PROGRAM], cwd=tmp_path, text=True).split()

    assert [run_program(value) for value in (1, 1, 2)] == [["True", "1"], ["False", "1"], ["True", "2"]]
