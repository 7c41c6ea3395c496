"""S3, Google Cloud Storage and HTTP, against servers that these tests start on the loopback address."""

import base64
import gzip
import json
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import fsspec
import pytest
import zstandard
from fsspec.implementations.memory import MemoryFileSystem
from kit.archives import FIRST, RUNS, SECOND, THIRD, ThisProcess, batch, errors, same_but_for_names, tar, zipped
from kit.commands import CAMPAIGN, LABELS, PROGRAM, searchtrace

import searchtrace as st
from searchtrace.reading.sources import remote
from searchtrace.reading.sources.discover import discover
from searchtrace.reading.sources.url import parse_url, shown
from searchtrace.run import schedule
from searchtrace.run.schedule import open_pool

SECRET = "made-up-s3cr3t"
SIGNED = f"?Signature={SECRET}%2Fx%3D&Expires=1"
FILES = RUNS | {"packed/a.tgz": tar(RUNS, "gz"), "packed/a.zip": zipped(RUNS)}


class Handler(BaseHTTPRequestHandler):
    """The first folder of a path says how to behave. Like a store with a signed URL, it answers no HEAD."""

    def do_GET(self):
        self.server.asked.append(self.path)
        _, how, name = self.path.partition("?")[0].split("/", 2)
        login = "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()
        allowed = {"signed": self.path.endswith(SIGNED), "private": self.headers["Authorization"] == login}
        status = {"moved": 302, "busy": 503}.get(how, 200 if name in FILES else 404) if allowed.get(how, True) else 403
        data = FILES[name] if status == 200 else b""
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Location", f"/signed/{name}{SIGNED}")
        self.end_headers()
        self.wfile.write(data[: -len(RUNS[THIRD]) // 2] if how == "broken" else data)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module", autouse=True)
def made_up_account():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.upper().startswith("AWS_") or name.upper().endswith("_PROXY")]:
            patch.delenv(name)
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG", "NETRC"):
            patch.setenv(name, os.devnull)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ACCESS_KEY_ID", "made-up-key")
        patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        yield patch


@pytest.fixture(scope="module")
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.asked = []
        threading.Thread(target=running.serve_forever, args=(0.05,), daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture
def web(server):
    server.asked.clear()
    return f"http://127.0.0.1:{server.server_port}"


@pytest.fixture(scope="module")
def s3(made_up_account):
    import boto3
    from moto.server import ThreadedMotoServer

    (moto := ThreadedMotoServer("127.0.0.1", 0, verbose=False)).start()
    endpoint = f"http://127.0.0.1:{moto.get_host_and_port()[1]}"
    made_up_account.setenv("AWS_ENDPOINT_URL", endpoint)
    client = boto3.client("s3", endpoint_url=endpoint)
    client.create_bucket(Bucket="lab")
    for name, data in (FILES | {"lte/notes.txt": b"hello", "lte/.old/run1.pcap": b""}).items():
        client.put_object(Bucket="lab", Key=name, Body=data)
    yield "s3://lab"
    moto.stop()


@pytest.fixture(scope="module", autouse=True)
def no_workers():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(schedule, "open_pool", lambda workers: open_pool(workers) if workers.scheduler else ThisProcess())
        yield


@pytest.fixture(scope="module")
def on_disk():
    return batch([CAMPAIGN / name for name in RUNS], labels=LABELS, cache=False)


@pytest.mark.parametrize(
    ("path", "inside"),
    [
        ("lte", ""),
        ("lte/*/run?.pcap.gz", ""),
        ("**/*.pcap.gz", ""),
        ("packed/*.tgz", "packed/a.tgz/"),
        ("packed/a.zip", "packed/a.zip/"),
    ],
)
def test_s3_prefixes_globs_and_archives(s3, on_disk, path, inside):
    rows = batch(f"{s3}/{path}", labels=LABELS)
    assert list(rows["file"]) == [f"{s3}/{inside}{name}" for name in RUNS]
    assert same_but_for_names(rows, on_disk)


def test_one_file_by_url(s3, web, on_disk):
    for url in (f"{s3}/{FIRST}", f"{web}/signed/{FIRST}{SIGNED}", Path(f"{web}/open/{FIRST}")):
        assert st.read(url).flow().acks.equals(st.read(CAMPAIGN / FIRST).flow().acks)
    assert st.what_if(f"{s3}/{FIRST}", "search", sizes_mb=[0.1], runs=1).path.rtt_ms > 0


@pytest.mark.parametrize("name", ["a.tgz", "a.zip"])
def test_an_archive_over_http_takes_one_request(web, server, on_disk, name):
    assert same_but_for_names(batch(f"{web}/signed/packed/{name}{SIGNED}", labels=LABELS), on_disk)
    assert server.asked == [f"/signed/packed/{name}{SIGNED}"]


def test_dask_workers_fetch_for_themselves(s3, web, on_disk):
    from distributed import Client, LocalCluster

    place = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    urls = [f"{s3}/packed/*.tgz", f"{web}/signed/packed/a.zip{SIGNED}", f"{s3}/lte"]
    assert len(pickle.dumps([item.resolve() for item in discover(urls)])) < 5000  # Names, and no content
    with LocalCluster(n_workers=1, threads_per_worker=1, **place) as cluster, Client(cluster) as client:
        rows = batch(urls, labels=LABELS, scheduler=client)
    assert list(rows["exit_s"]) == list(on_disk["exit_s"]) * 3


def test_ctrl_c_leaves_no_download_behind(web, tmp_path):
    rule = "import time, searchtrace as st\nclass Slow(st.ExitRule):\n    def on_ack(self, ack):\n"
    Path("slow.py").write_text(rule + "        print('begun', flush=True)\n        time.sleep(60)\n")
    (spools := tmp_path / "spools").mkdir()
    words = ["batch", f"{web}/open/{FIRST}", "-a", "slow.py:Slow", "-j", "1", "-o", "out.csv"]
    with subprocess.Popen([*PROGRAM, *words], stderr=subprocess.PIPE, env=os.environ | {"TMPDIR": str(spools)}) as run:
        assert (run.stderr.readline(), len(os.listdir(spools))) == (b"begun\n", 1)
        run.send_signal(signal.SIGINT)
        assert (run.wait(50), os.listdir(spools)) == (130, [])


def test_each_failure_names_its_cause_and_no_secret(s3, web, server, caplog):
    caplog.set_level(logging.DEBUG, "fsspec")
    causes = {
        f"{web}/signed/{FIRST}?Signature={SECRET}": "access was denied",
        f"{web}/open/none.pcap{SIGNED}": "no such file",
        f"{web}/busy/{FIRST}{SIGNED}": "503 Service Unavailable",
        f"{web}/broken/{THIRD}{SIGNED}": "the transfer broke off",
        f"{web}/moved/{SECOND}{SIGNED}": f"redirects to {web}/signed/{SECOND}.",
        f"{s3}/none.pcap": "no such file",
        f"{s3}/none/*.tgz": "There is no file",
        f"s3://key:{SECRET}/x@lab/{FIRST}": "with a user or a query",
        f"ftp://me:{SECRET}@127.0.0.1/x.pcap": "kind of URL that is not read",
    }
    rows = batch(list(causes))
    for error, cause in zip(rows["error"], causes.values(), strict=True):
        assert cause in error
    assert not any(path.startswith(f"/signed/{SECOND}") for path in server.asked)
    with pytest.warns(UserWarning, match="503"):
        guess = st.what_if(f"{web}/busy/{FIRST}{SIGNED}").table
    assert SECRET not in rows.to_csv() + guess.to_csv() + caplog.text + repr(discover(list(causes)))


def test_s3_denies_a_key_that_it_does_not_know(s3, monkeypatch):
    monkeypatch.setattr("moto.settings.INITIAL_NO_AUTH_ACTION_COUNT", 0)
    with pytest.raises(st.InputError, match=r"access was denied\. Check AWS_ACCESS_KEY_ID"):
        st.read(f"{s3}/{FIRST}")


def test_a_broken_transfer_of_a_tar_ends_in_an_error_row(web):
    *before, last = errors(batch(f"{web}/broken/packed/a.tgz")).values()
    assert "the transfer broke off" in last
    assert not any(before)


def test_secrets_reach_no_output_and_a_new_signature_meets_the_cache(web):
    private = web.replace("//", f"//me:{SECRET}@") + f"/private/{SECOND}"
    batch([f"{web}/open/{FIRST}?Signature=older", private])
    done = searchtrace("report", f"{web}/open/{FIRST}{SIGNED}", private, "-a", "search", "-j", 1, "-o", "out.html")
    assert "2 captures, 2 from the cache" in done.stderr
    stored = [zstandard.ZstdDecompressor().stream_reader(file.read_bytes()).read() for file in Path(".cache").iterdir()]
    assert SECRET not in done.stdout + done.stderr + Path("out.html").read_text() + repr(stored)


def test_urls_that_differ_only_in_their_queries_stay_apart(web):
    url = f"{web}/open/{FIRST}"
    assert errors(batch([f"{url}?id=1", f"{url}?id=2", f"{url}?id=1"])) == {url: "", f"{url}#2": ""}


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("https://me:pass/w?rd@host/x.pcap?sig=1", "https://host/x.pcap"),
        ("https://me:p@ss@host/x.pcap?by=a@b&sig=1", "https://host/x.pcap"),
        ("https://token@host:8443/a@b.pcap#key", "https://host:8443/a@b.pcap"),
        ("https://[::1]:8443/x.pcap?by=a@b&sig=1", "https://[::1]:8443/x.pcap"),
        ("https://host/x.pcap?at=1:2&by=a@b&sig=1", "https://host/x.pcap"),
        ("s3://lab/run?.pcap?X-Amz-Signature=1", "s3://lab/run?.pcap"),
        ("runs/what?.pcap", "runs/what?.pcap"),
    ],
)
def test_what_is_shown_of_a_url(given, name):
    assert shown(given) == name


def test_gs_through_a_stand_in(monkeypatch, on_disk):
    class Buckets(MemoryFileSystem):
        protocol, store, pseudo_dirs = "gs", {}, [""]

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("gs://"))

    Buckets().pipe("gs://lab/day/a.tgz", FILES["packed/a.tgz"])
    monkeypatch.setattr(fsspec, "filesystem", lambda scheme, **_: {"gs": Buckets()}[scheme])
    rows = batch("gs://lab/day/*.tgz", labels=LABELS)
    assert rows["file"][0] == f"gs://lab/day/a.tgz/{FIRST}"
    assert same_but_for_names(rows, on_disk)


class Encoded(Handler):
    """One object with Content-Encoding: gzip, served as cloud.google.com/storage/docs/transcoding describes."""

    def do_GET(self):
        data, status, headers = RUNS[FIRST], 200, {}
        if self.path.startswith("/storage/"):
            about = {"bucket": "lab", "name": "x.pcap", "size": str(len(data)), "contentEncoding": "gzip"}
            data = json.dumps(about if "/o/x.pcap" in self.path else {}).encode()
        elif "gzip" in self.headers["Accept-Encoding"] or self.path.startswith("/no-transform/"):
            headers["Content-Encoding"] = "gzip"
            if self.headers["Range"]:
                first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
                data, status = data[first : last + 1], 206
        else:
            data = gzip.decompress(data)
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(data)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)


@pytest.mark.parametrize("block_bytes", [10_000, remote.BLOCK_BYTES])
@pytest.mark.parametrize("url", ["gs://lab/x.pcap", "s3://encoded/x.pcap", "{}/x.pcap", "{}/no-transform/x.pcap"])
def test_an_object_with_a_content_encoding_is_read_whole(url, block_bytes, server, web, s3, monkeypatch):
    monkeypatch.setattr(server, "RequestHandlerClass", Encoded)
    monkeypatch.setattr(remote, "BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(remote, "PIECE_BYTES", 4096)
    if url.startswith("gs"):  # With these settings, gcsfs asks no host but the mock.
        monkeypatch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
        monkeypatch.setenv("GCSFS_NO_TELEMETRY", "true")
        monkeypatch.setitem(fsspec.config.conf, "gs", {"token": "anon", "endpoint_url": web})
        pytest.importorskip("gcsfs")
    elif url.startswith("s3"):
        (store := fsspec.filesystem("s3")).makedirs("encoded", exist_ok=True)
        store.pipe_file(url, RUNS[FIRST], ContentEncoding="gzip")
    whole = gzip.decompress(RUNS[FIRST])
    with remote.streaming(parse_url(url.format(web))) as stream:
        assert stream.read(len(whole) + 1) == whole


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(st.InputError, match=r"needs fsspec and gcsfs.*searchtrace\[remote\]"):
        st.read("gs://lab/x.pcap")
    assert "searchtrace[remote]" in batch("gs://lab/*.tgz")["error"][0]
