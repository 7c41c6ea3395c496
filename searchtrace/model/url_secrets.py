"""Takes the user, the password and the query out of URLs, wherever they stand."""

import re

# A password may hold an unescaped / or ?, so where what follows a colon is no port, all up to the next @ goes.
USER = re.compile(r"^(?:[^/?#]*@|[^/?#\[]*:(?!\d*(?:[/?#]|$)).*?@)", re.DOTALL)
STORES = ("s3", "gs", "gcs")
STORE_QUERY = re.compile(r"\?[\w-]+=.*", re.DOTALL)  # Any other ? is a wildcard.
QUERY_IN_TEXT = re.compile(r"\?.*|#(?!\d+(?:/|$)).*")  # Our own #2 tells two URLs of one name apart.
# pathlib leaves one slash of the two, and a parser of NAME:SETTINGS may quote a URL without its scheme.
URL_IN_TEXT = re.compile(r"""((?:https?|s3|gc?s):/+|(?<=[:'" ])//)(\S*[^\s.,:;'")\]])""", re.IGNORECASE)


def without_secrets(text: str) -> str:
    """Every error and every message of a command passes through here, so none has to remember to."""

    def shown(url: re.Match[str]) -> str:
        query = STORE_QUERY if url[1].lower().partition(":")[0] in STORES else QUERY_IN_TEXT
        return url[1] + query.sub("", USER.sub("", url[2]))

    return URL_IN_TEXT.sub(shown, text)
