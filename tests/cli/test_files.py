"""The output contains the results, and preserves every other element of the input."""

import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import anndata as ad
import h5py
import mudata
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import zarr
from anndata.acc import A
from numpy.testing import assert_array_equal
from prepare import call_without_warnings, cluster_cells, posix_only
from scipy import sparse

import coassoc as co
from coassoc._base import files
from coassoc.cli import _data_files, _patch, _stores, _writer

COMMAND = [sys.executable, "-m", "coassoc", "run", "--n-runs", "3", "-q"]
FORMAT_PAIRS = [
    ("in.h5ad", "out.h5ad"),
    ("in.zarr", "out.zarr"),
    ("in.h5ad", "out.zarr.zip"),
    ("in.zarr", "out.h5ad"),
]


def get_encodings(path):
    def walk_group(group):
        # zarr may store the keys of an indexed group in an attribute instead.
        for name in set(group) - {"keys", "columns"}:
            element = group[name]
            yield element.name, (element.attrs.get("encoding-type"), element.attrs.get("encoding-version"))
            if _stores.is_group(element):
                yield from walk_group(element)

    with _stores.open_store(Path(path)) as root:
        return {name: encoding for name, encoding in walk_group(root) if encoding[0]}


def read_data(path):
    if path.endswith(".h5mu"):
        return call_without_warnings(mudata.read_h5mu, path)
    with _stores.open_store(Path(path)) as root:
        if _stores.is_mudata(root):
            return call_without_warnings(mudata.read_zarr, root.store)
        return call_without_warnings(_stores.read_anndata, Path(path), root)


def write_data(data, path, **options):
    call_without_warnings(data.write_zarr if path.endswith(".zarr") else data.write, path, **options)


def run_tools(data, **protocol):
    if protocol:
        co.tl.consensus_runs(data, n_runs=3, **protocol)
    else:
        co.tl.import_runs(data, ["kind", "leiden"])
    co.tl.consensus_partition(data)
    co.tl.boundary_contrast(data, "kind")
    co.tl.cluster_stability(data, "kind", check_resolution=False)


def write_output(data, output):
    with (
        files.write_atomically(Path(output), overwrite=True) as temporary_path,
        _writer.start_process() as writer,
    ):
        _writer.write_output(writer, data.path, temporary_path, data.compute_patch())


def add_results(source, output, **protocol):
    with _data_files.open_data_file(Path(source)) as data:
        run_tools(data.adata, **protocol)
        expected = co.get.summary(data.adata, "kind")
        write_output(data, output)
    assert co.get.summary(read_data(output), "kind") == expected


def assert_command_equals_api(source, output, **protocol):
    expected = read_data(source)
    call_without_warnings(run_tools, expected, **protocol)
    call_without_warnings(add_results, source, output, **protocol)
    actual = read_data(output)
    assert_array_equal(actual.obsm["consensus_runs"], expected.obsm["consensus_runs"])
    # mudata reads scores that are whole numbers as integers.
    pd.testing.assert_frame_equal(actual.obs.convert_dtypes(), expected.obs.convert_dtypes())
    assert call_without_warnings(co.get.methods, actual) == call_without_warnings(co.get.methods, expected)
    call_without_warnings(co.tl.add_runs, actual, 1)  # verifies the checksums of the embedding and the graph


@pytest.mark.parametrize(("source", "output"), FORMAT_PAIRS)
def test_other_elements_keep_their_encoding(cells, source, output):
    cells.uns["markers"] = {"names": np.array([("a", "b")], [("0", "O"), ("1", "O")]), "n": 3}
    cells.uns["complex"] = np.complex64(1j)
    cells.obs["plain"] = cells.obs["nullable"] = np.arange(300)
    write_data(cells, source)
    root = h5py.File(source, "r+") if "h5ad" in source else zarr.open_group(source, use_consolidated=False)
    call_without_warnings(ad.io.write_elem, root["obs"], "plain", np.array(["x", "y"] * 150, object))
    call_without_warnings(ad.io.write_elem, root["obs"], "nullable", pd.array(["x", None] * 150, "string"))
    if "h5ad" in source:
        root.close()
    add_results(source, output)
    assert get_encodings(source).items() <= get_encodings(output).items()
    assert read_data(output).obs["nullable"].isna().sum() == 150


@pytest.mark.parametrize(("source", "output"), FORMAT_PAIRS)
def test_indexed_keys_and_accessors_are_preserved(cells, source, output):
    cells.obs["a/b"] = 1
    cells.layers["c/d"] = sparse.csr_matrix(cells.X)
    cells.obsm["e/f"] = cells.obs[["a/b"]]
    cells.obsp["g/h"] = cells.obsp["distances"]
    cells.uns["i/j"] = {"column": A.obs["kind"], "matrix": A.obsm["X_pca"], "empty": {}, "none": None}
    cells.uns["many"] = {f"{index:0500}": index for index in range(10)}  # zarr stores these keys in an array
    cells.raw = cells
    write_data(cells, source, compat="0.14")
    with _data_files.open_data_file(Path(source)) as data:
        assert isinstance(data.adata.layers["c/d"], ad.abc.CSRDataset)
    add_results(source, output)
    assert get_encodings(source).items() <= get_encodings(output).items()
    actual = read_data(output)
    assert (actual.uns["i/j"], actual.uns["many"]) == (cells.uns["i/j"], cells.uns["many"])
    assert_array_equal(actual.layers["c/d"].toarray(), actual.raw.X)
    assert_array_equal(actual.obsm["e/f"]["a/b"], actual.obs["a/b"])
    assert "g/h" in actual.obsp


@pytest.mark.parametrize("compat", ["0.13", "0.14"])
@pytest.mark.parametrize("path", ["data.h5ad", "data.zarr"])
def test_removed_entries_are_absent_from_the_output(cells, path, compat):
    write_data(cells, path, compat=compat)
    with _data_files.open_data_file(Path(path)) as data:
        adata = data.adata
        del adata.obs["kind"], adata.obsm["X_pca"], adata.obsp["distances"], adata.uns["pca"]
        adata.obs["added"] = 1
        write_output(data, path)
    actual = read_data(path)
    assert list(actual.obs) == ["donor", "leiden", "added"]
    assert (set(actual.obsm), set(actual.obsp)) == (set(), {"connectivities"})
    assert set(actual.uns) == {"neighbors", "leiden"}


def test_the_patch_contains_only_modified_entries(cells):
    cells.obsm["table"] = cells.obs[["kind"]]
    snapshot = _patch.take_snapshot(cells)
    cells.obs.loc["cell0", "kind"] = "b"
    cells.uns["leiden"]["params"]["new"] = 1
    del cells.obsm["X_pca"]
    patch = _patch.compute_patch(snapshot, cells)
    assert [name for entries in patch.written.values() for name in entries] == ["kind", "leiden"]
    assert patch.removed == {"obs": [], "obsm": ["X_pca"], "obsp": [], "uns": []}


def test_a_result_cannot_overwrite_the_index(cells):
    cells.obs_names.name = "consensus"
    write_data(cells, "in.h5ad")
    with pytest.raises(ValueError, match="index of `obs` is stored as 'consensus'"):
        add_results("in.h5ad", "out.h5ad")


def test_a_zarr_store_keeps_its_format_and_a_new_one_has_format_3(cells):
    write_data(cells, "in.h5ad")
    with zarr.config.set(default_zarr_format=2):
        write_data(cells, "in.zarr")
    for source, expected in (("in.zarr", 2), ("in.h5ad", 3)):
        add_results(source, "out.zarr")
        assert zarr.open_group("out.zarr").metadata.zarr_format == expected


def write_legacy_obs(group, obs):
    """Replace `obs`, whose columns must be categorical, with the encoding of anndata 0.7."""
    del group["obs"]
    table = group.create_group("obs")
    table.attrs.update({"encoding-type": "dataframe", "encoding-version": "0.1.0"})
    table.attrs.update({"_index": "_index", "column-order": list(obs)})
    table["_index"] = obs.index.to_numpy(object)
    for name, column in obs.items():
        table[f"__categories/{name}"] = column.cat.categories.to_numpy(object)
        table[name] = column.cat.codes
        table[name].attrs["categories"] = table[f"__categories/{name}"].ref


@pytest.mark.parametrize("output", ["out.h5ad", "out.zarr"])
def test_a_file_of_anndata_0_7_is_read(cells, output):
    cells.raw = cells
    write_data(cells, "in.h5ad")
    with h5py.File("in.h5ad", "r+") as file:
        file.attrs.clear()
        write_legacy_obs(file, cells.obs)
    add_results("in.h5ad", output)
    actual = read_data(output)
    assert_array_equal(actual.raw.X, cells.X)
    assert_array_equal(actual.obs["donor"], cells.obs["donor"])


@pytest.mark.parametrize(("source", "output"), FORMAT_PAIRS[2:])
def test_a_file_of_the_scanpy_2_preset_is_read(cells, source, output):
    adata = ad.AnnData(sparse.csr_array(cells.X), cells.obs[["kind"]])
    with sc.settings.override(preset=sc.Preset.ScanpyV2Preview):
        call_without_warnings(sc.pp.pca, adata, n_comps=10)
        write_data(cluster_cells(adata), source)
    assert_command_equals_api(source, output, like="leiden")


def build_mudata(cells, layout="same cells"):
    """The modalities are not in alphabetical order, and the embedding of `adt` is its `X`."""
    adt = ad.AnnData(cells.obsm["X_pca"][:, :5].copy(), cells.obs[[]])
    adt.var_names = [f"protein{index}" for index in range(5)]
    shuffled_index = np.random.default_rng(0).permutation(cells.n_obs)
    sparse_adt = ad.AnnData(sparse.csr_matrix(adt.X), adt.obs, adt.var)
    rna, adt, axis = {
        "same cells": (cells, adt, 0),
        "shuffled cells": (cells, adt[shuffled_index], 0),
        "shuffled sparse cells": (cells, sparse_adt[shuffled_index], 0),
        "missing cells": (cells, adt[:200], 0),
        "stacked cells": (cells[:100], cells[100:], 1),
        "shared axes": (cells, cells[:, :20], -1),
    }[layout]
    mdata = call_without_warnings(mudata.MuData, {"rna": rna.copy(), "adt": adt.copy()}, axis=axis)
    mdata.obs["kind"] = cells.obs["kind"]
    mdata.obsm["X_joint"] = cells[mdata.obs_names].obsm["X_pca"].copy()
    return mdata


@pytest.mark.parametrize(
    ("layout", "use_rep"),
    [
        ("same cells", "modalities"),
        ("shuffled cells", "modalities"),
        ("shuffled sparse cells", "modalities"),
        ("missing cells", "rna:X_pca"),
        ("stacked cells", "X_joint"),
        ("shared axes", "modalities"),
    ],
)
@pytest.mark.parametrize(("source", "output"), [("in.h5mu", "out.h5mu"), ("in.zarr", "out.zarr.zip")])
def test_mudata_results_equal_the_api(cells, layout, use_rep, source, output):
    mdata = build_mudata(cells, layout)
    write_data(mdata, source)
    assert_command_equals_api(source, output, use_rep=use_rep, resolution=1)
    actual = read_data(output)
    assert (list(actual.mod), actual.axis) == (["rna", "adt"], mdata.axis)
    assert get_encodings(source).items() <= get_encodings(output).items()


@pytest.mark.parametrize("order", [None, ["rna", "deleted", "adt"]])
def test_a_file_of_mudata_0_1_is_read(cells, order):
    mdata = build_mudata(cells)
    write_data(mdata, "in.h5mu")
    with h5py.File("in.h5mu", "r+") as file:
        file.attrs["encoding-type"] = "MuData"
        write_legacy_obs(file, mdata.obs)
        write_legacy_obs(file["mod/rna"], cells.obs)
        del file["mod"].attrs["mod-order"]
        if order:
            file["mod"].attrs["mod-order"] = order
    assert_command_equals_api("in.h5mu", "out.h5mu", use_rep="modalities", resolution=1)


def test_mudata_float_labels_are_named_as_in_the_api(cells):
    mdata = build_mudata(cells)
    mdata.obs["kind"] = cells.obs["kind"].cat.codes.astype(float)
    write_data(mdata, "in.h5mu")
    assert_command_equals_api("in.h5mu", "out.h5mu", use_rep="X_joint", resolution=0.1)
    with h5py.File("out.h5mu") as file:
        assert file["obs/kind"].dtype == float


def test_a_second_run_replaces_mudata_results_that_are_whole_numbers(cells):
    mdata = build_mudata(cells)
    mdata.obs["leiden"] = mdata.obs["kind"]  # identical runs, so every margin is 1.0
    write_data(mdata, "data.h5mu")
    add_results("data.h5mu", "data.h5mu")
    add_results("data.h5mu", "data.h5mu")
    assert set(read_data("data.h5mu").obs["kind_margin"]) == {1}


def test_a_mudata_with_outdated_obs_names_is_rejected(cells):
    mdata = build_mudata(cells)
    for name in ("rna", "adt"):
        mdata.mod[name] = mdata.mod[name][:200].copy()
    write_data(mdata, "in.h5mu")
    with pytest.raises(ValueError, match=r"differ from those of its modalities. Call `mdata.update"):
        add_results("in.h5mu", "out.h5mu")


def test_mudata_store_cannot_be_written_as_h5ad(cells):
    write_data(build_mudata(cells), "in.zarr")
    with (
        _data_files.open_data_file(Path("in.zarr")) as data,
        pytest.raises(ValueError, match=r"must end in .zarr"),
    ):
        data.check_output_format(Path("out.h5ad"))


@pytest.mark.parametrize("base_directory", [None, "in.zarr"])
def test_zipped_input_is_read(cells, base_directory):
    write_data(cells, "in.zarr")
    shutil.make_archive("in.zarr", "zip", "." if base_directory else "in.zarr", base_directory)
    add_results("in.zarr.zip", "out.zarr")
    assert_array_equal(read_data("out.zarr").X, cells.X)


def test_linked_files_are_read_and_never_written(cells):
    Path("output").mkdir()
    write_data(cells, "in.h5ad")
    shutil.copy("in.h5ad", "other.h5")
    with h5py.File("other.h5", "r+") as other:
        other.move("obs/kind", "moved")
        other["obs/kind"] = h5py.SoftLink("/moved")
    with h5py.File("in.h5ad", "r+") as file:
        attributes = dict(file["X"].attrs)
        for name in ("obs", "uns", "obsm", "X"):
            del file[name]
        file["obs"] = h5py.ExternalLink(str(Path("other.h5").absolute()), "/obs")
        file["obsm"] = h5py.ExternalLink("other.h5", "/obsm")
        file["shared/uns"] = h5py.ExternalLink("other.h5", "/uns")
        file["uns"] = h5py.SoftLink("/shared/uns")
        layout = h5py.VirtualLayout(cells.shape, cells.X.dtype)
        layout[:] = h5py.VirtualSource("other.h5", "X", cells.shape)
        file.create_virtual_dataset("X", layout).attrs.update(attributes)
    content = Path("other.h5").read_bytes()
    command = [*COMMAND, "in.h5ad", "-o", "output/out.h5ad"]
    assert "--follow-links" in subprocess.run(command, capture_output=True, text=True, check=False).stderr
    assert not list(Path("output").iterdir())
    subprocess.run([*command, "--follow-links"], check=True)
    assert Path("other.h5").read_bytes() == content
    Path("other.h5").unlink()
    with _data_files.open_data_file(Path("output/out.h5ad")) as data:
        assert_array_equal(data.adata.X[:], cells.X)
        assert_array_equal(data.adata.obs["kind"], cells.obs["kind"])
        assert {"leiden", "coassoc"} <= set(data.adata.uns)
    with pytest.raises(ValueError, match=r"links to /obs in .*other.h5, which is missing"):
        add_results("in.h5ad", "out.h5ad")


@posix_only
def test_symbolic_link_targets_are_unmodified_and_cycles_are_rejected(cells):
    write_data(cells, "in.zarr")
    Path("in.zarr/obs").rename("obs")
    Path("in.zarr/obs").symlink_to("../obs")
    modification_times = {path: path.stat().st_mtime_ns for path in Path("obs").rglob("*")}
    add_results("in.zarr", "in.zarr")
    assert {path: path.stat().st_mtime_ns for path in Path("obs").rglob("*")} == modification_times
    Path("in.zarr/cycle").symlink_to(".")
    with pytest.raises(ValueError, match="forms a cycle"):
        add_results("in.zarr", "out.zarr")


@posix_only
def test_overwriting_preserves_permissions(cells):
    write_data(cells, "data.zarr")
    for path in (Path("data.zarr"), *Path("data.zarr").rglob("*")):
        path.chmod(0o750 if path.is_dir() else 0o640)
    add_results("data.zarr", "data.zarr")
    assert {p.stat().st_mode & 0o777 for p in (Path("data.zarr"), *Path("data.zarr").rglob("*"))} == {
        0o750,
        0o640,
    }
    Path("report.html").touch(0o600)
    with files.write_atomically(Path("report.html"), overwrite=True) as temporary_path:
        temporary_path.write_text("new")
    assert Path("report.html").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("output", ["out.h5ad", "out.zarr"])
@posix_only
def test_a_full_disk_gives_a_one_line_error(cells, output):
    write_data(cells, "in.h5ad")
    # The copy of an h5ad file is within the limit, and the added results exceed it.
    max_bytes = Path("in.h5ad").stat().st_size + 2000 if output == "out.h5ad" else 2000
    co.tl.consensus_runs(cells, n_runs=3)  # the kernels' cache is written without the limit
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({max_bytes}, {max_bytes}))"
    command = [sys.executable, "-c", f"{limit}; from coassoc.cli import main; main()", *COMMAND[3:]]
    result = subprocess.run([*command, "in.h5ad", "-o", output], capture_output=True, text=True)
    assert (
        result.stderr
        == f"Error: There is no room for {output} (File too large). Free some, or write elsewhere.\n"
    )
    assert (result.returncode, list(Path().iterdir())) == (1, [Path("in.h5ad")])


@posix_only
def test_sigterm_leaves_no_temporary_files(cells):
    cells.uns["many"] = {f"part{k}": np.arange(3) for k in range(500)}
    write_data(cells, "in.h5ad")
    with subprocess.Popen([*COMMAND, "in.h5ad", "-o", "out.zarr"]) as process:
        while process.poll() is None and not list(Path().glob(".coassoc-*/new/out.zarr/uns")):
            time.sleep(0.01)
        process.send_signal(signal.SIGTERM)
    assert (process.returncode, list(Path().iterdir())) == (143, [Path("in.h5ad")])
