"""A URL that the user named, and the form of it that may be shown."""

import re
from dataclasses import dataclass, field

from searchtrace.model.url_secrets import STORE_QUERY, STORES, USER

# pathlib leaves one slash of the two.
SCHEME = re.compile(r"(https?|s3|gc?s):/+|((?:\w+::)*[a-z][a-z0-9+.-]+)://", re.IGNORECASE)
WEB = ("http", "https")
WEB_QUERY = re.compile(r"[?#].*", re.DOTALL)


@dataclass(frozen=True)
class Url:
    scheme: str
    name: str  # Without a user, a password or a query. Nothing else of a URL may be shown or stored.
    whole: str = field(repr=False)


def parse_url(text: str) -> Url | None:
    if not (found := SCHEME.match(text)):
        return None
    scheme, rest = (found[1] or found[2]).lower(), text[found.end() :]
    query = STORE_QUERY if scheme in STORES else WEB_QUERY
    return Url(scheme, f"{scheme}://{query.sub('', USER.sub('', rest))}", f"{scheme}://{rest}")


def shown(text: str) -> str:
    """A path as it is, and a URL without its secrets."""
    return url.name if (url := parse_url(text)) else text
