import numpy as np
import oracle
import psutil
import pytest
from scipy import sparse

import coassoc as co
from coassoc._base import limits


def test_cluster_and_group_count_limits_are_enforced():
    with pytest.raises(ValueError, match="limit is 32,767"):
        oracle.build_adata_with_runs(np.arange(40_000)[:, None])
    adata = oracle.build_adata_with_runs(np.arange(6000)[:, None] // 2, np.arange(6000))
    with pytest.raises(ValueError, match="limit is 5,000"):
        co.tl.boundary_contrast(adata, "groups")
    assert co.get.partition_loss(adata, "groups").loss == 3000


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/job/step",
            {
                "job/memory.max": "300000000",
                "job/memory.stat": "anon 100000000",
                "job/step/memory.max": "max",
            },
        ),
        (
            "4:memory:/job",
            {"memory/memory.limit_in_bytes": "300000000", "memory/memory.stat": "total_rss 100000000"},
        ),
    ],
)
def test_memory_estimates_respect_cgroup_limits(monkeypatch, tmp_path, membership, files):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(limits, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(limits, "CGROUP_MEMBERSHIP", tmp_path / "membership")
    adata = oracle.build_adata_with_runs(np.arange(12_000)[:, None] % 50)
    with pytest.raises(MemoryError, match=r'0\.89 GB, but 0\.20 GB .*pairs="neighbors"'):
        co.tl.coassociation(adata, pairs="all")
    with pytest.raises(MemoryError, match=r"1\.73 GB.*rows, cols"):
        co.get.coassociation(adata)
    adata.obsp["connectivities"] = sparse.eye(12_000, k=50, format="csr")
    co.tl.coassociation(adata)
    assert set(adata.obsp) == {"connectivities", "consensus_knn_coassociation", "consensus_knn_support"}


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_AS"), reason="requires a limit on the address space")
def test_memory_estimates_respect_ulimit():
    adata = oracle.build_adata_with_runs(np.arange(20_000)[:, None] % 50)
    process = psutil.Process()
    soft, hard = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + 10**9, hard))
    try:
        with pytest.raises(MemoryError, match=r"but [01]\.\d+ GB are available"):
            co.get.coassociation(adata)
    finally:
        process.rlimit(psutil.RLIMIT_AS, (soft, hard))
