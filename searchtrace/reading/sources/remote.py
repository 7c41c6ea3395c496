"""Object storage and HTTP, through fsspec.

The libraries' own messages quote URLs and keys, so none is passed on: ours are made from a status or a type.

botocore's own debug log, if a user switches it on, still shows the requests that it signs.
"""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, urljoin

from searchtrace.model.errors import InputError
from searchtrace.reading.sources.compression import PIECE_BYTES
from searchtrace.reading.sources.source import Source, Stream, as_file, explaining, in_pieces
from searchtrace.reading.sources.spooled import Spooled
from searchtrace.reading.sources.url import WEB, Url, shown

LIBRARIES = {"s3": "s3fs", "gs": "gcsfs", "gcs": "gcsfs", "http": "aiohttp", "https": "aiohttp"}
BLOCK_BYTES = 8 << 20  # Of one request to a store: enough to hide its delay
CONNECT_S, SILENCE_S = 30, 120
MAGIC_BYTES = 6
GOOGLE = "Log in with 'gcloud auth application-default login', or set GOOGLE_APPLICATION_CREDENTIALS."
ACCESS = {
    "s3": "Check AWS_ACCESS_KEY_ID or AWS_PROFILE. For a public bucket, set FSSPEC_S3_ANON=true.",
    "gs": GOOGLE,
    "gcs": GOOGLE,
}


def _filesystem(url: Url, **options: Any) -> Any:
    if url.scheme not in LIBRARIES:
        raise InputError(f"{url.name} is a kind of URL that is not read. Use s3://, gs:// or https://, or download it.")
    if url.scheme not in WEB and url.whole != url.name:
        raise InputError(f"{url.name} was given with a user or a query. Leave that out. {ACCESS[url.scheme]}")
    try:
        import fsspec

        if url.scheme not in WEB:
            return fsspec.filesystem(url.scheme, use_listings_cache=False, **options)
        import aiohttp

        # By default a whole transfer may take only five minutes. trust_env brings in ~/.netrc and proxies.
        timeout = aiohttp.ClientTimeout(sock_connect=CONNECT_S, sock_read=SILENCE_S)
        session = {"timeout": timeout, "trust_env": True, "auto_decompress": False}
        return fsspec.filesystem(url.scheme, encoded=True, client_kwargs=session)
    except ImportError:
        raise InputError(
            f"{url.name} needs fsspec and {LIBRARIES[url.scheme]}. Install them, on any workers too: "
            "pip install 'searchtrace[remote]'."
        ) from None


@contextmanager
def _explaining(url: Url, begun: bool = False) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Each library has its own types.
        raise InputError(f"{url.name}: {_cause(url, error, begun)}") from None


def _cause(url: Url, error: Exception, begun: bool) -> str:
    kind, status = type(error).__name__, getattr(error, "status", None) or getattr(error, "code", None)
    access = ACCESS.get(url.scheme, "Check ~/.netrc, or whether a signed URL has expired.")
    if isinstance(error, FileNotFoundError):
        if url.scheme in WEB and "*" in url.name:
            return "no such file. Check the URL. HTTP has no globs."
        return "no such file. Check the URL."
    if isinstance(error, PermissionError) or status in (401, 403) or str(error).startswith("Forbidden"):
        return f"access was denied. {access}"
    if "Credential" in kind or kind in ("ProfileNotFound", "RefreshError"):
        return f"no usable credentials were found. {access}"
    if begun:
        return f"the transfer broke off ({kind}). Try again."
    if status in list(HTTPStatus):
        return f"the server answered {status} {HTTPStatus(status or 0).phrase}. Check the URL, or try again later."
    return f"the request failed ({kind}). Check the URL and the network."


def _open_object(url: Url) -> Any:
    store, how = _filesystem(url), {"block_size": BLOCK_BYTES, "cache_type": "readahead"}
    if LIBRARIES[url.scheme] != "gcsfs" or not (info := store.info(url.whole)).get("contentEncoding"):
        return store.open(url.whole, "rb", **how)
    from fsspec.spec import AbstractBufferedFile

    # gcsfs would decode it, and cut the result at the stored size. Only data, no metadata, may use this session.
    as_stored = _filesystem(url, session_kwargs=store.session_kwargs | {"auto_decompress": False})
    return AbstractBufferedFile(as_stored, url.whole, "rb", size=info["size"], **how)


def _open(url: Url) -> Any:
    """The bytes as they are stored, whatever their Content-Encoding."""
    if url.scheme not in WEB:
        return _open_object(url)
    # One plain GET: a signature holds for no HEAD, and not every server has ranges. Any size spares fsspec asking.
    address = quote(url.whole.partition("#")[0], safe="%/:?@[]!$&'()*+,;=")
    how = {"allow_redirects": False, "headers": {"Accept-Encoding": "identity"}}
    file = _filesystem(url).open(address, "rb", block_size=0, size=1, **how)
    if file.r.status >= 300:
        file.close()
        target = shown(urljoin(url.name, file.r.headers.get("Location", "")))
        raise InputError(f"{url.name} redirects to {target}. Only a URL that you name is opened: name that one.")
    return file


def _pieces(url: Url, file: Any) -> Iterator[bytes]:
    with _explaining(url, begun=True):
        head = b""  # The first piece must show the compression.
        while len(head) < MAGIC_BYTES and (piece := file.read(PIECE_BYTES)):
            head += piece
        yield head
        yield from in_pieces(file.read, PIECE_BYTES)


@contextmanager
def streaming(url: Url) -> Iterator[Stream]:
    """The content as it arrives, for one pass."""
    with _explaining(url):
        file = _open(url)
    with explaining(url.name), file:
        yield Stream(as_file(_pieces(url, file)))


def download(url: Url) -> Source:
    """A capture is read twice, and should cross the network once."""
    with streaming(url) as stream:
        return Spooled(stream.file, url.name, identity=url.name)


def listing(url: Url) -> list[tuple[Url, str]] | None:
    """What a store's glob or prefix holds, each with the folder that it was found in. None for one file."""
    if url.scheme in WEB:
        return None
    with _explaining(url):
        store, found = _filesystem(url), list[tuple[str, str]]()
        if glob.escape(url.whole) != url.whole:
            matches = store.glob(url.whole, detail=True)
        elif (info := store.info(url.whole))["type"] == "directory":
            matches = {info["name"]: info}
        else:
            return None
        for path, info in matches.items():
            if info["type"] != "directory":
                found.append((path, ""))
            else:
                below = [inner for inner in store.find(path) if "/." not in inner[len(path.rstrip("/")) :]]
                found += [(inner, f"{url.scheme}://{path.strip('/')}") for inner in below]
    names = [(f"{url.scheme}://{path.lstrip('/')}", root) for path, root in found if not path.endswith("/")]
    if not names:
        raise InputError(f"There is no file in {url.name}. Check the URL.")
    return [(Url(url.scheme, name, name), root) for name, root in names]
