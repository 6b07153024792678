"""Fetching over HTTP, and fetching once only."""

import base64
import hashlib
import random
import shutil
import threading

import pytest

CONTENT = random.Random(0).randbytes(100_000)
SUM = hashlib.sha256(CONTENT).hexdigest()


def ranged(content=CONTENT, cut_at=None, **headers):
    """Honours Range and, like S3, ignores If-Range."""
    headers = {name.replace("_", "-"): value for name, value in headers.items()} or {"ETag": '"one"'}

    def answer(request):
        if "Range" not in request.headers:
            return request.reply(content, 200, headers, cut_at)
        start = int(request.headers["Range"].removeprefix("bytes=").removesuffix("-"))
        if start >= len(content):
            return request.reply(status=416)
        span = {"Content-Range": f"bytes {start}-{len(content) - 1}/{len(content)}"}
        request.reply(content[start:], 206, headers | span, cut_at)

    return answer


def redirect(location):
    return lambda request: request.reply(status=302, headers={"Location": location})


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/a/train.csv?signature=SECRET#part", "train.csv"),
        ("/caf%C3%A9%20menu+1.txt", "café menu+1.txt"),
        ("/café menu.txt\n", "café menu.txt"),
        ("/..%2F..%2Fup%00.txt", ".._.._up_.txt"),
        ("/", "download"),
    ],
)
def test_a_file_is_named_after_the_url(transfer, serve, path, name):
    said = transfer.fetch(serve(CONTENT).url + path, "--sha256", SUM.upper())
    assert transfer.files() == {name: CONTENT}
    assert said.startswith("downloaded 98 KiB of 98 KiB, ")


def test_a_signed_url_is_sent_unchanged(transfer, serve):
    server, target = serve(CONTENT), "/a%2fb//c+d=e~?Credential=a%2Fb%2f&Signature=SECRET+/==&empty=&list=[1;2]*"
    transfer.fetch(server.url + target)
    assert [request.path for request in server.requests] == [target]


def test_an_empty_file_is_fetched(transfer, serve):
    transfer.fetch(serve(b"").url + "/empty")
    assert transfer.files() == {"empty": b""}


def test_a_wrong_sum_is_found_before_unpacking(transfer, serve):
    error = transfer.fetch(serve(CONTENT).url + "/a.zip?SECRET", "--sha256", "0" * 64, code=2)
    assert SUM in error and "0" * 64 in error
    assert transfer.left_nothing()


@pytest.mark.parametrize("version", [{"ETag": '"one"'}, {"ETag": 'W/"weak"', "Last_Modified": "Monday"}])
def test_a_download_resumes_for_as_long_as_it_advances(transfer, serve, version):
    server = serve(ranged(cut_at=30_000, **version))
    transfer.fetch(server.url + "/f", MUSTER_TRANSFER_ATTEMPTS=2)
    assert transfer.files() == {"f": CONTENT}
    assert [r.headers["Range"] for r in server.requests] == [None, "bytes=30000-", "bytes=60000-", "bytes=90000-"]
    assert server.requests[1].headers["If-Range"] == list(version.values())[-1]


@pytest.mark.parametrize(
    ("later", "content"),
    [(b"no ranges", b"no ranges"), (ranged(CONTENT[::-1], ETag='"two"'), CONTENT[::-1]), (ranged(b"short"), b"short")],
    ids=["ignores Range", "changed", "shrank"],
)
def test_a_download_that_cannot_resume_starts_over(transfer, serve, later, content):
    transfer.fetch(serve(ranged(cut_at=30_000), later).url + "/f")
    assert transfer.files() == {"f": content}


def test_a_file_that_is_always_cut_short_fails(transfer, serve):
    server = serve(lambda request: request.reply(CONTENT, cut_at=10))
    assert "partial file" in transfer.fetch(server.url + "/f", code=1, MUSTER_TRANSFER_ATTEMPTS=3)
    assert len(server.requests) == 3
    assert transfer.left_nothing()


def test_a_stall_shows_progress_and_is_retried(transfer, serve):
    def stall(request):
        ranged(cut_at=10)(request)
        request.rfile.read()

    said = transfer.fetch(serve(stall, ranged()).url + "/f", MUSTER_TRANSFER_STALL_SECONDS=3)
    assert "stalled for 3 s" in said and "downloaded 10 B of 98 KiB" in said
    assert transfer.files() == {"f": CONTENT}


@pytest.mark.parametrize(("status", "code", "requests"), [(403, 2, 1), (404, 2, 1), (429, 1, 8), (503, 1, 8)])
def test_a_refusal_shows_no_secret(transfer, serve, status, code, requests):
    storage = serve(lambda request: request.reply(request.path, status))
    front = serve(redirect(storage.url + "/SECRET?key=SECRET"))
    error = transfer.fetch(front.url.replace("//", "//SECRET:SECRET@") + "/f?signature=SECRET", code=code)
    assert f"{front.url}/f: " in error and f"status {status}" in error
    assert len(storage.requests) == requests


def test_a_password_stays_with_its_host(transfer, serve):
    storage = serve(CONTENT, host="127.0.0.2")
    front = serve(redirect("/moved"), redirect(storage.url + "/blob"))
    transfer.fetch(front.url.replace("//", "//me:SECRET@") + "/f")
    assert transfer.files() == {"f": CONTENT}
    basic = "Basic " + base64.b64encode(b"me:SECRET").decode()
    assert [r.headers["Authorization"] for r in front.requests + storage.requests] == [basic, basic, None]


def test_redirects_keep_to_the_scheme_and_end(transfer, serve, certificate):
    plain = serve(CONTENT)
    for target in (certificate.as_uri(), plain.url.replace("http", "ftp") + "/SECRET"):
        assert "another scheme" in transfer.fetch(serve(redirect(target)).url, code=2)
    secure = serve(redirect(plain.url), certificate=certificate)
    assert "another scheme" in transfer.fetch(secure.url, code=2, SSL_CERT_FILE=certificate)
    assert plain.requests == []
    assert "redirects" in transfer.fetch(serve(redirect("/again")).url, code=2)


def test_https_needs_a_trusted_certificate(transfer, serve, certificate):
    url = serve(CONTENT, certificate=certificate).url + "/f"
    assert "SSL_CERT_FILE" in transfer.fetch(url, code=2)
    transfer.fetch(url, SSL_CERT_FILE=certificate)
    assert transfer.files() == {"f": CONTENT}


@pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY"])
def test_proxies_are_honoured(transfer, serve, variable):
    origin, proxy = serve(b"direct"), serve(b"proxied")
    transfer.fetch(origin.url + "/a", **{variable: proxy.url})
    assert transfer.files() == {"a": b"proxied"}
    transfer.fetch(origin.url + "/b", NO_PROXY="127.0.0.1", **{variable: proxy.url})
    assert transfer.files() == {"b": b"direct"}


@pytest.mark.parametrize(
    ("arguments", "url", "cause"),
    [
        ([], "/f", "usage"),
        (["store", "folder"], "/f", "usage"),
        (["fetch", "folder"], "", "MUSTER_TRANSFER_URL"),
        (["fetch", "folder"], "nonsense?SECRET", "https://"),
        (["fetch", "folder", "--sha256", "abc"], "/f", "64 hexadecimal"),
        (["fetch", "folder/.."], "/f", "FOLDER"),
        (["check"], "/f", "s3://"),
    ],
)
def test_bad_usage_is_explained(transfer, monkeypatch, tmp_path, arguments, url, cause):
    monkeypatch.chdir(tmp_path)
    assert cause in transfer.run(*arguments, url=url, code=2)
    assert list(tmp_path.iterdir()) == []


def start_held_download(transfer, serve):
    """Returns the server, a process in the middle of its download, and the event that lets it go on."""
    begun, release = threading.Event(), threading.Event()

    def held(request):
        request.reply(CONTENT, cut_at=10)
        begun.set()
        release.wait(60)
        request.wfile.write(CONTENT[10:])

    server = serve(held, CONTENT)
    process = transfer.start("fetch", transfer.folder, url=server.url + "/f")
    assert begun.wait(60)
    return server, process, release


def test_one_process_downloads_and_the_others_wait(transfer, serve):
    server, first, release = start_held_download(transfer, serve)
    others = [transfer.start("fetch", transfer.folder, url=server.url + "/f") for _ in range(3)]
    assert all(other.stderr.readline().startswith("waiting") for other in others)
    assert not transfer.folder.exists()
    release.set()
    for process in [first, *others]:
        transfer.finish(process)
    assert transfer.files() == {"f": CONTENT}
    assert len(server.requests) == 1


def test_a_killed_fetch_leaves_nothing_in_the_way(transfer, serve):
    server, process, release = start_held_download(transfer, serve)
    process.kill()
    process.communicate()
    release.set()
    transfer.fetch(server.url + "/f")
    assert transfer.files() == {"f": CONTENT}
    assert sorted(path.name for path in transfer.folder.parent.iterdir()) == [".data.lock", ".data.stamp", "data"]


def test_only_a_change_fetches_again(transfer, serve):
    server = serve(CONTENT)
    steps = [("/a?SECRET", [], 1), ("/a?SECRET", [], 1), ("/b?SECRET", [], 2), ("/b?SECRET", ["--sha256", SUM], 3)]
    for path, flags, requests in steps:
        transfer.fetch(server.url + path, *flags)
        assert (transfer.files(), len(server.requests)) == ({path[1]: CONTENT}, requests)
    stamp = (transfer.folder.parent / ".data.stamp").read_text()
    assert "SECRET" not in stamp and "127.0.0.1" not in stamp
    transfer.fetch(server.url + "/c", "--sha256", "0" * 64, code=2)
    assert transfer.files() == {"b": CONTENT}


@pytest.mark.parametrize("fetched_before", [False, True])
def test_a_folder_of_the_users_is_left_alone(transfer, serve, fetched_before):
    server = serve(CONTENT)
    if fetched_before:
        transfer.fetch(server.url + "/a")
        shutil.rmtree(transfer.folder)
    transfer.write({"mine": b"mine"})
    assert "move it away" in transfer.fetch(server.url + "/b", code=2)
    assert transfer.files() == {"mine": b"mine"}


def test_a_link_is_replaced_and_its_target_left_alone(transfer, serve, tmp_path):
    transfer.write({"mine": b"mine"})
    transfer.folder.rename(tmp_path / "target")
    transfer.folder.symlink_to(tmp_path / "target")
    transfer.run("fetch", f"{transfer.folder}/", url=serve(CONTENT).url + "/f")
    assert transfer.files() == {"f": CONTENT} and not transfer.folder.is_symlink()
    assert [path.name for path in (tmp_path / "target").iterdir()] == ["mine"]


def test_a_local_file_is_copied_again_once_it_changes(transfer, tmp_path):
    source = tmp_path / "train?.py"
    assert "does not exist" in transfer.fetch(source, code=2)
    for content in (b"one", b"another"):
        source.write_bytes(content)
        transfer.fetch(source)
        assert transfer.files() == {"train?.py": content}
    assert source.exists()
