"""Damage, limits, and bytes that nobody meant."""

import gzip
import io
import resource
import struct
import zlib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as some
from kit import fuzz_targets
from kit.commands import searchtrace
from kit.files import (
    ETHERNET,
    analyze,
    answers,
    block,
    by_time,
    clean_answers,
    codes,
    interface,
    packet_block,
    pcap,
    pcapng,
    plain,
    plain_ip,
    section,
    wrapped,
)

import searchtrace as st
from searchtrace.model import limits
from searchtrace.reading.capture import reader

SEEDS = fuzz_targets.seeds()


def patched(content, at, value):
    return content[:at] + value + content[at + len(value) :]


@pytest.mark.parametrize("wrong", [b"\xf0\xff\xff\xff", struct.pack("<I", 15_000_000), struct.pack("<I", 5000)])
def test_damage_in_a_pcap_gives_its_offset_and_frame(wrong):
    offset = len(pcap(plain()[:500]))
    with pytest.raises(st.InputError, match=f"damaged at byte {offset:,}, frame 501"):
        analyze(patched(pcap(plain()), offset + 8, wrong))


@pytest.mark.parametrize("wrong", [7, 64, 15_000_000, 2**31])
def test_damage_in_a_pcapng_gives_its_offset_and_frame(wrong):
    offset = len(pcapng(plain()[:500]))
    with pytest.raises(st.InputError, match=f"damaged at byte {offset:,}, frame 501"):
        analyze(patched(pcapng(plain()), offset + 4, struct.pack("<I", wrong)))


def test_damage_in_compressed_data_is_not_the_end_of_the_file():
    packed = gzip.compress(pcap(plain()))
    for damaged in (patched(packed, len(packed) // 2, bytes(50)), packed + b"not gzip"):
        with pytest.raises(st.InputError, match="damaged at byte"):
            analyze(damaged)


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))


PAST_A_LIMIT = {
    "limit of 16 MiB": lambda: patched(pcap(plain()), 32, b"\xf0\xff\xff\xff"),
    "to the limit of 16 MiB": lambda: section() + struct.pack("<II", 6, 2**30) + bytes(100),
    "limit of 4,096 interfaces": lambda: section() + interface() * 5000,
    "limit of 24 nested headers": lambda: pcap(wrapped(plain_ip(), bytes(12) + b"\x81\0\0\7" * 40 + b"\x08\0")),
    "limit of 65,536 characters": lambda: (
        b"now_us,bytes_acked,mss,rtt_us,tp_delivered,lost_pkt,snd_nxt\n" + b"1" * 10**6
    ),
}


@pytest.mark.parametrize("message", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused_by_name_within_1_gb(message):
    assert message in searchtrace("analyze", "-", stdin=PAST_A_LIMIT[message](), status=1, preexec_fn=cap_memory).stderr


def test_a_small_file_that_expands_past_the_memory_cap_is_streamed():
    packer, filler = zlib.compressobj(1, wbits=31), block(0xBAD, bytes(8 << 20))
    member = packer.compress(filler) + packer.flush()
    Path("bomb").write_bytes(gzip.compress(pcapng(plain())) + member * 140)
    assert "at chokepoint" in searchtrace("analyze", "bomb", preexec_fn=cap_memory).stdout


def test_stray_syns_are_forgotten_and_the_download_is_not(monkeypatch):
    monkeypatch.setattr(limits, "CONNECTIONS", 400)
    monkeypatch.setattr(reader, "CHUNK_BYTES", 8000)
    syn = plain()[0]
    syns = [syn._replace(data=patched(syn.data, 26, struct.pack("!I", n)), us=syn.us + 300 * n) for n in range(3000)]
    result = analyze(pcap(by_time(plain(), syns)))
    assert (answers(result), codes(result)) == (clean_answers(), ["connections-forgotten"])


def test_a_flow_past_the_replay_limit_keeps_its_exits_and_its_loss(monkeypatch):
    whole = analyze(pcap(plain()), "search").table.iloc[0]
    monkeypatch.setattr(limits, "REPLAY_PACKETS", int(whole.exit_frame) + 50)
    result = analyze(pcap(plain()), "search")
    row = result.table.iloc[0]
    assert (row.exit_s, row.first_loss_s, row.transfer_bytes) == (
        whole.exit_s,
        whole.first_loss_s,
        whole.transfer_bytes,
    )
    assert (codes(result), row.valid_until_reason) == (["replay-limit"], "end")


def test_a_packet_of_an_undescribed_interface_is_damage():
    with pytest.raises(st.InputError, match="not described"):
        analyze(section() + interface() + packet_block(plain()[0], on=1))


def test_a_text_file_object_is_a_usage_error():
    with pytest.raises(st.UsageError, match="binary mode"):
        st.read(io.StringIO(ETHERNET.decode()))


@pytest.mark.parametrize("target", [target for target in SEEDS if target != "headers"])
def test_the_fuzzers_seeds_reach_the_analysis(target):
    assert all(fuzz_targets.TARGETS[target](seed) for seed in SEEDS[target])


@pytest.mark.parametrize("seed", SEEDS["headers"], ids=["bare", "vxlan", "gtp", "l2tp"])
def test_the_fuzzers_single_frames_are_read_down_to_tcp(seed):
    """One packet is too little to analyse, but its connection is listed."""
    flows = st.read(io.BytesIO(fuzz_targets.one_frame(seed))).flows
    assert [({flow.sport, flow.dport}, flow.packets) for flow in flows.itertuples()] == [({40000, 5201}, 1)]


@pytest.mark.parametrize("target", SEEDS)
@given(data=some.data())
@settings(max_examples=80)
def test_mutations_give_a_result_or_our_own_error(target, data):
    content = data.draw(some.sampled_from(SEEDS[target]))
    places = some.integers(0, len(content) - 1)
    for at, value in data.draw(some.lists(some.tuples(places, some.binary(min_size=1, max_size=4)), max_size=6)):
        content = patched(content, at, value)
    assert fuzz_targets.TARGETS[target](content) in (True, False)
