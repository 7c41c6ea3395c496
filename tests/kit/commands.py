"""The command line, in real processes."""

import csv
import io
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
FLOWS, CAMPAIGN, SHARED = ROOT / "data/flows", ROOT / "data/campaign", ROOT.parent / "shared"
LABELS = "{link}/{sender}/run{run}"
PROGRAM = [sys.executable, "-m", "searchtrace"]

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared, with other people's captures, is absent")


def searchtrace(*arguments, status=0, stdin=b"", **options):
    done = subprocess.run([*PROGRAM, *map(str, arguments)], input=stdin, capture_output=True, timeout=200, **options)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr
    assert done.returncode == status, done.stderr
    return done


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))
