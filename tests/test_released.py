"""What a release offered keeps working. Anything may be added; nothing may be removed or changed."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest
from kit.commands import ROOT
from kit.interface import describe

import searchtrace as st
from searchtrace.model.columns import RESULT
from searchtrace.model.old_labels import OLD_LABELS

RELEASES = {version: json.loads((ROOT / f"tests/stored/{version}.json").read_text()) for version in ("0.1.0", "0.2.0")}
RULE_CLASSES = sorted({rule["class"] for release in RELEASES.values() for rule in release["rules"].values()})
each_release = pytest.mark.parametrize("released", RELEASES.values(), ids=RELEASES)


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    return describe(str(tmp_path_factory.mktemp("runs")))


def lost(then, now, where=""):
    """What `now` lacks or has changed. A list is a set of names."""
    if isinstance(then, dict):
        gone = [f"{where}/{key}" for key in then if key not in now]
        return gone + [item for key in then if key in now for item in lost(then[key], now[key], f"{where}/{key}")]
    if isinstance(then, list):
        return [f"{where}/{name}" for name in then if name not in now]
    if where.endswith("/repeats") and now:  # An option that may now be repeated can still be given once.
        return []
    if where.endswith("/required") and not now:  # What may now be left out can still be given.
        return []
    return [] if then == now else [f"{where}: {then!r} became {now!r}"]


def broken_calls(then, now):
    """The parameters that would break a released call: moved, renamed, with another default, or newly required."""
    places = {name: (at, kind, default) for at, (name, kind, default) in enumerate(now)}
    broken = []
    for at, (name, kind, default) in enumerate(then):
        new_at, new_kind, new_default = places.pop(name, (None, None, None))
        moved = kind.startswith("POSITIONAL") and new_at != at
        if moved or new_kind != kind or default not in (None, new_default):
            broken.append(name)
    return broken + [name for name, (_, kind, default) in places.items() if default is None and "VAR" not in kind]


@each_release
def test_nothing_released_is_lost(today, released):
    assert lost({part: then for part, then in released.items() if part != "signatures"}, today) == []


@each_release
def test_released_calls_still_bind(today, released):
    broken = {name: broken_calls(then, today["signatures"][name]) for name, then in released["signatures"].items()}
    assert {name: parameters for name, parameters in broken.items() if parameters} == {}


@each_release
def test_released_commands_require_nothing_new(today, released):
    for command, then in released["commands"].items():
        added = {word: option for word, option in today["commands"][command].items() if word not in then}
        assert [word for word, option in added.items() if option["required"]] == [], command


def test_the_comparison_passes_additions_and_fails_the_rest():
    assert lost({"a": ["x"], "b": 1}, {"a": ["y", "x"], "b": 1, "c": 2}) == []
    assert lost({"a": ["x"], "b": 1, "c": 2}, {"a": [], "b": 2}) == ["/c", "/a/x", "/b: 1 became 2"]
    a, b, c = ([name, "POSITIONAL_OR_KEYWORD", "0"] for name in "abc")
    assert broken_calls([a, b], [a, b, c]) == []
    assert broken_calls([a, b], [a, c, b]) == broken_calls([a, b], [a]) == ["b"]
    assert broken_calls([a], [["a", a[1], "1"]]) == broken_calls([a], [["a", "KEYWORD_ONLY", "0"]]) == ["a"]
    assert broken_calls([a], [a, ["c", "KEYWORD_ONLY", None]]) == ["c"]


@pytest.mark.parametrize("name", RULE_CLASSES)
def test_a_users_subclass_of_a_built_in_rule(name):
    built_in = getattr(st, name)

    @dataclass
    class Mine(built_in):
        most_segments: int = 10**9

        def on_ack(self, ack):
            return st.Exit("capped") if ack.cwnd_segments >= self.most_segments else super().on_ack(ack)

    table = st.analyze(st.sample(), [built_in, Mine, Mine(most_segments=1)]).table
    assert list(table.algorithm) == [built_in.name, "Mine", "Mine"]
    theirs, same, capped = (row[["status", "exit_s", "reason"]].fillna(-1).tolist() for _, row in table.iterrows())
    assert (same, capped[0], capped[2]) == (theirs, "exited", "capped")


def values_of_ack(number):
    """Rounds of ten ACKs. The RTT is 100 ms in the first round and 120 ms after it."""
    rtt_us, time_us = 100_000 if number <= 10 else 120_000, 10_000 * number
    acked, sent = 1000 * number, 1000 * (number + 9)
    measured = [number, time_us, time_us, rtt_us, rtt_us, 100_000, acked, sent, sent, 1]
    return [*measured, 10, 1000, 0, False, False, 0, False]


@pytest.mark.parametrize("by_keyword", [False, True], ids=["by position", "by keyword"])
def test_a_rule_driven_by_hand_with_the_released_fields(by_keyword):
    names = [name for name, _, _ in RELEASES["0.1.0"]["signatures"]["Ack"]]

    def ack(number):
        fields = dict(zip(names, values_of_ack(number), strict=True))
        made = st.Ack(**fields) if by_keyword else st.Ack(*fields.values())
        assert {name: getattr(made, name) for name in fields} == fields
        return made

    # The rise of 20 ms passes 100 / 8, so round 2 turns conservative. Five such rounds end as round 7 begins.
    rule = st.HyStartPlusPlus()
    rule.start()
    assert next(number for number in range(1, 100) if rule.on_ack(ack(number))) == 61
    for name in RULE_CLASSES:
        rule = getattr(st, name)()
        rule.start()
        assert rule.on_ack(ack(1)) is None


@pytest.mark.parametrize("name", [name for name in sorted(OLD_LABELS) if name not in ("protocol", "sender")])
def test_a_released_label_may_have_a_new_columns_name(name):
    rows = (ROOT / "tests/stored/0.1.0.csv").read_text().replace("file,link,", f"file,{name},", 1)
    Path("old.csv").write_text(rows)
    links = st.load_results(ROOT / "tests/stored/0.1.0.csv").link
    assert list(st.load_results("old.csv")[name]) == list(links)
    assert set(st.summarize(st.load_results("old.csv"), by=name)[name]) == set(links.dropna())


def test_each_new_result_column_may_be_a_label():
    taken_then = {name for names in RELEASES["0.1.0"]["columns"].values() for name in names}
    assert {column.name for column in RESULT} - taken_then <= OLD_LABELS
