"""Telling an archive from other files, without loading the code that reads one."""

import re

ARCHIVE_NAME = re.compile(r"\.(zip|tgz|tbz2?|txz|tzst|tar(\.(gz|xz|bz2|zst))?)$", re.IGNORECASE)
WORKBOOK_NAME = re.compile(r"\.(xls[xmb]|ods|numbers)$", re.IGNORECASE)  # These are zip files too.
TAR_BLOCK_BYTES = 512
ZIP_MEMBER = b"PK\x03\x04"


def is_tar(head: bytes) -> bool:
    """By the first header's checksum, because the oldest format has no magic."""
    stated = re.fullmatch(rb" *([0-7]+)[ \0]+", head[148:156])
    return bool(stated and int(stated[1], 8) == sum(head[:148] + b" " * 8 + head[156:TAR_BLOCK_BYTES]))


def is_archive(head: bytes) -> bool:
    """Given the first block of the decompressed content."""
    return head.startswith(ZIP_MEMBER) or is_tar(head)
