import pytest

from kmeans_parallel.errors import KMeansError
from kmeans_parallel.spark.filesystem import DataFrameFolders, HadoopFiles
from kmeans_parallel.store.files import ArrowFolders


def test_every_reader_sees_the_same_files(spark, tmp_path):
    folder = f"{tmp_path}/é [1] 100%20{{a,b}}"
    files = HadoopFiles(spark)
    for name in ("a b%20.json", "_SUCCESS", ".hidden", "below/c"):
        files.write(f"{folder}/{name}", b"\x00\xff")
    for reader in (files, ArrowFolders(), DataFrameFolders(spark)):
        assert reader.read_all(folder) == {"a b%20.json": b"\x00\xff"}
        assert reader.read_all(files.qualify(folder)) == {"a b%20.json": b"\x00\xff"}
        assert reader.read_all(f"{folder}/missing") == {}


def test_files_on_a_filesystem_that_only_hadoop_opens(spark, viewfs_root):
    files, root = HadoopFiles(spark), "viewfs://lake/data/plain"
    files.write(f"{root}/a", b"old")
    files.write(f"{root}/a", b"new")
    files.make_folder(f"{root}/deep/er")
    files.move(f"{root}/a", f"{root}/deep/er/b")
    assert (viewfs_root / "plain/deep/er/b").read_bytes() == b"new"
    assert files.glob(f"{root}/*/*") == [f"{root}/deep/er"]
    files.delete(f"{root}/deep")
    files.delete(f"{root}/deep")
    assert files.list(root) == []


def test_a_failure_is_one_line_that_names_the_path(spark):
    with pytest.raises(KMeansError, match=r"^Cannot open nosuch:///lake: .*scheme.*\.$"):
        HadoopFiles(spark).exists("nosuch:///lake")
