"""What is unpacked, and what an archive cannot do. The program runs without a locale, as in the barest image."""

import gzip
import io
import os
import subprocess
import tarfile
import zipfile

import pytest

FILES = {"a.txt": b"a", "données/日本語.txt": b"b" * 5000, "empty": b""}


def entry(name, content=b"", **fields):
    info = tarfile.TarInfo(name)
    info.size = len(content)
    for field, value in fields.items():
        setattr(info, field, value)
    return info, content


def link(name, target, kind=tarfile.SYMTYPE):
    return entry(name, type=kind, linkname=target)


def tar(entries=None, compression="", form=tarfile.PAX_FORMAT):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{compression}", format=form) as archive:
        for info, content in entries or [entry(*file) for file in FILES.items()]:
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def zipped(files=FILES, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.fixture
def unpack(transfer, tmp_path):
    def run(content, name="a.tar", **options):
        (tmp_path / name).write_bytes(content)
        return transfer.fetch(tmp_path / name, **options)

    return run


ARCHIVES = {
    "a.zip": zipped(),
    "A.ZIP": zipped(),
    "a.tar": tar(form=tarfile.GNU_FORMAT),
    "a.tgz": tar(compression="gz"),
    "a.tar.bz2": tar(compression="bz2"),
    "a.tar.xz": tar(compression="xz"),
    "8f3a-signed": zipped(),
    "v1.2.3": tar(compression="gz"),
    "download.php": zipped(),
    "a.tar (1).gz": tar(compression="gz"),
}
NOT_ARCHIVES = {
    "model.pt": zipped(),
    "a.npz": zipped(),
    "a.xlsx": zipped(),
    "a-1.0-py3-none-any.whl": zipped(),
    "train.csv.gz": gzip.compress(b"a,b\n" * 1000),
    "checkpoint": zipped({"model/data.pkl": b"", "model/version": b"3"}),
    "arrays": zipped({"x.npy": b""}),
    "sheet": zipped({"[Content_Types].xml": b""}),
    "zeros": bytes(10240),
}


@pytest.mark.parametrize("name", ARCHIVES)
def test_archives_are_unpacked(transfer, unpack, name):
    unpack(ARCHIVES[name], name)
    assert transfer.files() == FILES


def test_zstandard_is_unpacked(transfer, unpack):
    unpack(subprocess.run(["zstd"], input=tar(), capture_output=True, check=True).stdout, "a.tar.zst")
    assert transfer.files() == FILES


@pytest.mark.parametrize("name", NOT_ARCHIVES)
def test_files_stay_files(transfer, unpack, name):
    unpack(NOT_ARCHIVES[name], name)
    assert transfer.files() == {name: NOT_ARCHIVES[name]}


def test_the_servers_name_decides_where_the_urls_does_not(transfer, serve):
    content = zipped()
    server = serve(
        lambda r: r.reply(content, headers={"Content-Disposition": f'attachment; filename="{r.query["as"]}"'})
    )
    transfer.fetch(server.url + "/blob?as=model.pt")
    assert transfer.files() == {"blob": content}
    transfer.fetch(server.url + "/blob?as=data.zip")
    assert transfer.files() == FILES


def test_zips_from_macos_and_windows(transfer, unpack):
    unpack(zipped({"é\\": b"", "é\\a": b"a", "__MACOSX/é/._a": b"x", "é/._a": b"x", ".hidden": b"h"}), "a.zip")
    assert transfer.files() == {"é/a": b"a", ".hidden": b"h"}
    assert not (transfer.folder / "__MACOSX").exists()


def test_modes_times_and_inner_links_are_kept(transfer, unpack):
    entries = [entry("./", type=tarfile.DIRTYPE), entry("bin", type=tarfile.DIRTYPE, mode=0o500)]
    entries += [entry("bin/run", b"run", mode=0o4755, mtime=1000), entry("text", b"old"), entry("text", b"new")]
    entries += [
        link("bin/soft", "../text"),
        link("hard", "text", tarfile.LNKTYPE),
        link("text", "text", tarfile.LNKTYPE),
    ]
    unpack(tar(entries))
    assert transfer.files() == {"bin/run": b"run", "text": b"new", "bin/soft": b"new", "hard": b"new"}
    run = (transfer.folder / "bin/run").stat()
    assert (run.st_mode & 0o7100, run.st_mtime) == (0o100, 1000)
    assert (transfer.folder / "text").stat().st_mode & 0o111 == 0
    assert os.readlink(transfer.folder / "bin/soft") == "../text"


def test_a_sparse_file_keeps_its_holes(transfer, unpack, tmp_path):
    with (tmp_path / "sparse").open("wb") as file:
        file.seek(100_000)
        file.write(b"middle")
        file.truncate(300_000)
    unpack(subprocess.run(["tar", "-cSf-", "sparse"], cwd=tmp_path, capture_output=True, check=True).stdout)
    assert transfer.files() == {"sparse": (tmp_path / "sparse").read_bytes()}


def test_nothing_is_written_outside(transfer, unpack, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "kept").write_bytes(b"kept")
    up = "../../../outside"
    for content, cause in [
        (tar([entry(f"{up}/new")]), "leads out"),
        (tar([entry(f"{outside}/new")]), "leads out"),
        (zipped({f"{up}/new": b""}), "leads out"),
        (zipped({f"{up}/new".replace("/", "\\"): b""}), "leads out"),
        (tar([link("door", str(outside)), entry("door/new")]), "leads out"),
        (tar([link("door", up), entry("door/new")]), "leads out"),
        (tar([link("a/door", ".."), link("a/door/next", "..")]), "cannot be made"),
        (tar([link("hard", f"{outside}/kept", tarfile.LNKTYPE), entry("hard", b"new")]), "leads out"),
        (tar([link("hard", f"{up}/kept", tarfile.LNKTYPE)]), "leads out"),
        (tar([entry("device", type=tarfile.CHRTYPE)]), "device"),
        (tar([entry("pipe", type=tarfile.FIFOTYPE)]), "pipe"),
        (tar([entry("a"), entry("a/b")]), "cannot be made"),
    ]:
        assert cause in unpack(content, "archive", code=2)
        assert transfer.left_nothing()
        assert {path.name: path.read_bytes() for path in outside.iterdir()} == {"kept": b"kept"}


def test_a_chain_of_links_stays_inside(transfer, unpack):
    unpack(tar([link("here", "."), link("up", "here/..")]))
    assert (transfer.folder / "up").resolve() == transfer.folder


@pytest.mark.parametrize(
    ("variable", "needed"), [("MUSTER_TRANSFER_MAX_BYTES", 5001), ("MUSTER_TRANSFER_MAX_ENTRIES", 3)]
)
def test_limits(transfer, unpack, variable, needed):
    assert variable in unpack(zipped(), "a.zip", code=2, **{variable: needed - 1})
    assert transfer.left_nothing()
    unpack(zipped(), "a.zip", **{variable: needed})
    assert transfer.files() == FILES


def test_a_file_larger_than_the_disk_is_refused_before_it_is_written(transfer, unpack):
    header = entry("huge", size=2**60)[0].tobuf(tarfile.PAX_FORMAT)
    assert "1.0 TiB" in unpack(header, code=2)
    assert " free" in unpack(header, code=1, MUSTER_TRANSFER_MAX_BYTES=2**61)


DAMAGED = {
    "page.zip": b"<html>Sign in</html>",
    "empty.zip": b"",
    "cut.zip": zipped()[:-30],
    "flipped.zip": zipped(method=zipfile.ZIP_STORED).replace(b"bbbb", b"bbbc", 1),
    "cut.tar": tar()[:4000],
    "cut.tar.gz": tar(compression="gz")[:-40],
}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_archive_is_refused(transfer, unpack, name):
    assert "not a whole zip or tar archive" in unpack(DAMAGED[name], name, code=2)
    assert transfer.left_nothing()
