import subprocess
import sys
from pathlib import Path


def test_demo_writes_its_outputs_to_a_new_directory():
    Path("coassoc-demo").mkdir()
    assert "100 runs" in subprocess.check_output([sys.executable, "-m", "coassoc", "demo"], text=True)
    assert {path.name for path in Path("coassoc-demo-2").iterdir()} == {
        "heatmap.png",
        "contrast.png",
        "report.html",
    }
