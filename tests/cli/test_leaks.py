"""What must not reach other people: the cache, the secrets of URLs, and clients' addresses."""

import base64
import re
import shutil
import socket
from pathlib import Path

import pytest
from kit.commands import FLOWS, searchtrace

import searchtrace as st
from searchtrace.model.url_secrets import without_secrets
from searchtrace.present.report_addresses import Addresses

CAPTURE = FLOWS / "wired-random-loss.pcap.gz"


def mode(path):
    return Path(path).stat().st_mode & 0o777


def test_in_a_folder_with_other_files_only_the_entries_are_private():
    Path(".cache").mkdir()
    Path(".cache").chmod(0o755)
    Path(".cache/notes").touch()
    st.batch(CAPTURE, jobs=1, predict=False)
    assert (mode(".cache"), *map(mode, Path(".cache").glob("*.zst"))) == (0o755, 0o600)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (
            "No response in https://me:pw@host/a?sig=x, http://host/b?c=d.",
            "No response in https://host/a, http://host/b.",
        ),
        ("'http://me:p/w?@host:80/a' is bad", "'http://host:80/a' is bad"),
        ("--after=https://host/a?sig=x", "--after=https://host/a"),
        ("'//me:pw@host/a?sig=x' is no setting", "'//host/a' is no setting"),
        ("s3://bucket/run?.pcap and https://host/a#2: why?", "s3://bucket/run?.pcap and https://host/a#2: why?"),
    ],
)
def test_urls_in_a_message_lose_their_secrets(text, shown):
    assert without_secrets(text) == str(st.InputError(text)) == shown


@pytest.mark.parametrize(
    ("words", "status"),
    [
        (["compare", "URL", "--after", "URL"], 1),
        (["whatif", "--path", "URL", "--size-mb", 1], 2),
        (["analyze", CAPTURE, "-a", "URL"], 2),
        (["whatif", CAPTURE, "--sender", "URL"], 2),
        (["cache", "URL"], 2),
    ],
)
def test_no_command_prints_a_urls_secrets(words, status):
    with socket.socket() as ours:  # It never listens, so it refuses each connection.
        ours.bind(("127.0.0.1", 0))
        url = f"http://me:hunter2@127.0.0.1:{ours.getsockname()[1]}/a.pcap?sig=sesame"
        done = searchtrace(*(url if word == "URL" else word for word in words), status=status)
    assert not re.search("hunter2|sesame", done.stdout + done.stderr)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (
            "a/192.0.2.7.pcap 192.0.2.9:80 192.0.2.7/32",
            "a/192.0.2.0/24 host 1.pcap 192.0.2.0/24 host 2:80 192.0.2.0/24 host 1",
        ),
        ("[2001:db8:1:2::7]:443", "[2001:db8:1::/48 host 1]:443"),
        ("192.000.002.007.00080", "192.0.2.0/24 host 1.00080"),
        ("192.0.2.0/24 2001:db8::/48 0.3.0 12:30:45", "192.0.2.0/24 2001:db8::/48 0.3.0 12:30:45"),
    ],
)
def test_an_address_becomes_its_network(text, shown):
    assert Addresses(whole=False).shown(text) == shown


def test_a_report_and_its_figures_show_a_whole_address_only_if_asked():
    client = st.batch(CAPTURE, predict=False, jobs=1).dst[0]
    shutil.copy(CAPTURE, name := f"{client}.pcap.gz")
    st.report(name, "a.html", "search", by="dst", flow=client, figures="figures", predict=False, jobs=1)
    page = Path("a.html").read_text()
    pictures = [base64.b64decode(data).decode() for data in re.findall(r"base64,([\w+/=]+)", page)]
    files = [*map(str, Path("figures").iterdir()), *(file.read_text() for file in Path("figures").glob("*.csv"))]
    assert any("timeline" in file for file in files)
    assert not any(client in text or client.replace(".", "-") in text for text in (page, *pictures, *files))
    assert f"{client.rpartition('.')[0]}.0/24 host" in page
    searchtrace("report", CAPTURE, "-a", "search", "--no-predict", "-o", "a.html", "--addresses")
    assert f"to {client}, port" in Path("a.html").read_text()
