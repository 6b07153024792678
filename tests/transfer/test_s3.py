"""Fetching, storing and checking against a real store."""

import hashlib
import io
import os
import random
import zipfile

import pytest

ODD_FILES = {name: name.encode() for name in ["a b+c.txt", "100%25 &<=>?#'.txt", "é/日本語", "deep/er/~(1)*;,@$"]}


def test_a_prefix_brings_its_objects_and_no_others(transfer, s3):
    for name, content in (ODD_FILES | {"": b"", "marked/": b"", "old_$folder$": b""}).items():
        s3.put(f"odd data/{name}", content)
    s3.put("odd data-old/other", b"other")
    for url in ("odd data", "odd data/"):
        transfer.fetch(s3.url(url), **s3.reader)
        assert transfer.files() == ODD_FILES
    assert "is a prefix" in transfer.fetch(s3.url("odd data"), "--sha256", "0" * 64, code=2, **s3.reader)


def test_one_object_is_a_file_or_an_archive(transfer, s3):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("inner", b"inner")
    s3.put("single/a.zip", buffer.getvalue())
    s3.put("single/a+b %20.csv", b"text")
    s3.put("single/empty", b"")
    transfer.fetch(s3.url("single/a.zip"), "--sha256", hashlib.sha256(buffer.getvalue()).hexdigest(), **s3.reader)
    assert transfer.files() == {"inner": b"inner"}
    for name, content in {"a+b %20.csv": b"text", "empty": b""}.items():
        transfer.fetch(s3.url(f"single/{name}"), **s3.reader)
        assert transfer.files() == {name: content}


@pytest.mark.parametrize("key", ["absent", "absent/"])
def test_an_empty_prefix_is_an_error(transfer, s3, key):
    assert f"no object at or under {s3.url(key)}" in transfer.fetch(s3.url(key), code=2, **s3.reader)
    assert transfer.left_nothing()


def test_more_than_a_page_of_objects_and_a_multipart_file_go_there_and_back(transfer, s3, tmp_path):
    files = {f"output/{index % 7}/{index}": str(index).encode() for index in range(1010)}
    files |= {f"output/{name}": content for name, content in ODD_FILES.items()}
    files |= {"model/weights": random.Random(0).randbytes(33 << 20), "model/empty": b""}
    transfer.write(files | {"unnamed/file": b"left"})
    said = transfer.store(s3.url("many/job"), "model", "output", "checkpoints", **s3.environment)
    assert "stored 33 MiB of 33 MiB" in said
    assert s3.list("many/") == sorted(f"many/job/{name}" for name in files)
    assert s3.get("many/job/model/weights") == files["model/weights"]
    transfer.folder = tmp_path / "back"
    transfer.fetch(s3.url("many/job"), **s3.reader)
    assert transfer.files() == files


def test_links_are_followed_but_not_in_circles(transfer, s3):
    transfer.write({"elsewhere/file": b"file"})
    (transfer.folder / "model").symlink_to("elsewhere")
    for name, target in {"alias": "file", "circle": ".", "dangling": "absent", "itself": "itself"}.items():
        (transfer.folder / "elsewhere" / name).symlink_to(target)
    os.mkfifo(transfer.folder / "elsewhere/pipe")
    assert transfer.store(s3.url("links/"), "model", **s3.environment).count("leaving out") == 4
    assert {key: s3.get(key) for key in s3.list("links/")} == {
        "links/model/alias": b"file",
        "links/model/file": b"file",
    }
    assert "does not exist" in transfer.store(s3.url("links/"), "model/dangling", code=2, **s3.environment)
    assert "not a name inside" in transfer.store(s3.url("links/"), "../data", code=2, **s3.environment)


def test_check_leaves_nothing_behind(transfer, s3):
    assert "can be written to" in transfer.run("check", url=s3.url("checked"), **s3.environment)
    assert s3.list("checked/") == []


def test_refusals_name_their_cause(transfer, s3):
    transfer.write({"model/file": b"file"})
    url, anonymous = s3.url("refused"), {"AWS_ENDPOINT_URL": s3.environment["AWS_ENDPOINT_URL"]}
    assert "AccessDenied" in transfer.run("check", url=url, code=2, **s3.reader)
    assert "cannot write s3://muster/refused/model/file" in transfer.store(url, "model", code=2, **s3.reader)
    transfer.folder = transfer.folder.with_name("fetched")
    assert "AWS_WEB_IDENTITY_TOKEN_FILE" in transfer.fetch(url, code=2, **anonymous)
    wrong = s3.environment | {"AWS_SECRET_ACCESS_KEY": "SECRET"}
    assert "SignatureDoesNotMatch" in transfer.fetch(url, code=2, **wrong)
    assert "NoSuchBucket" in transfer.fetch("s3://absent/key", code=2, **s3.environment)
    assert "s3://BUCKET/KEY" in transfer.fetch("s3://id:SECRET@muster/key", code=2, **anonymous)
