"""Each rule's parameters as its real implementation takes them: in its own units, or as a macro, or not at all."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from searchtrace.deploy.steps import CONTROL, Deployment, Need, joined, note, parameter, sysctl
from searchtrace.rules.base import ExitRule
from searchtrace.rules.catalog import NAMED
from searchtrace.rules.hystart import HyStart
from searchtrace.rules.parameters import as_text, title, values_of
from searchtrace.rules.search_bins import BinnedRule

MOST_BINS = 25  # With these, SEARCH's state fills the 104 bytes that a stock kernel gives a controller.


class Knob(NamedTuple):
    name: str  # One that begins with a capital is fixed when the module is built.
    scale: float = 1  # The module's value over ours. It takes whole numbers only.


class Module(NamedTuple):
    name: str  # Under /sys/module; a FreeBSD sysctl's stem; or empty if all is fixed when it is built
    source: Deployment  # Where it comes from, and what turns it on
    knobs: Mapping[str, Knob]


def _control(name: str) -> Deployment:
    return sysctl(CONTROL, name, "cubic")


def _search(source: str, switch: str = "slow_start_mode", name: str = "cubic_search", **knobs: Knob) -> Module:
    module = f"tcp_{name}"
    off = 2 if switch == "slow_start_mode" else 0  # Mode 2 is HyStart. Mode 0 would leave no rule at all.
    on = [note(f"Build and load {source}.", Need.MODULE), _control(name), parameter(module, switch, 1, off)]
    usual = {"thresh": Knob("search_thresh", 100), "window_factor": Knob("search_window_duration_factor", 10)}
    return Module(module, joined(on), usual | {"bins": Knob("SEARCH_BINS")} | knobs)


def _with(module: Module, *more: Deployment, **knobs: Knob) -> Module:
    return Module(module.name, joined([module.source, *more]), {**module.knobs, **knobs})


_FASTER, _ATAEI = "Project-Faster/tcp_ss_search 4f5e1d9", "maryam-ataei/TCP_SS_SEARCH_ALG"
_EXTRA, _ROLLBACK = Knob("SEARCH_EXTRA_BINS"), Knob("cwnd_rollback")
_SEARCH_2 = _with(
    _search(f"src/tcp_cubic_search.c of {_FASTER}", "search", window_factor=Knob("search_window_size_time", 10)),
    parameter("tcp_cubic_search", "hystart", 0, 1),
    note("Its state of 184 bytes does not fit a stock kernel: raise icsk_ca_priv.", Need.REBUILT_KERNEL),
)
_CUBIC = Module(
    "tcp_cubic",
    joined([_control("cubic"), parameter("tcp_cubic", "hystart", 1, 1)]),
    {key: Knob(f"hystart_{key}") for key in ("detect", "low_window", "ack_delta_us")}
    | {
        key: Knob(f"HYSTART_{key.removesuffix('_us').upper()}")
        for key in ("min_samples", "delay_min_us", "delay_max_us")
    },
)
_BBR = {"growth": Knob("The constant bbr_full_bw_thresh", 256), "rounds": Knob("The constant bbr_full_bw_cnt")}
MODULES = {
    "none": Module("", joined([_control("cubic"), parameter("tcp_cubic", "hystart", 0, 1)]), {}),
    **dict.fromkeys(("hystart", "hystart-6.1", "hystart-5.10"), _CUBIC),
    "hystart-4.19": Module(
        *_CUBIC[:2],
        {
            "detect": Knob("hystart_detect"),
            "low_window": Knob("hystart_low_window"),
            "ack_delta_us": Knob("hystart_ack_delta", 1e-3),
            "min_samples": Knob("HYSTART_MIN_SAMPLES"),
            "delay_min_us": Knob("HYSTART_DELAY_MIN", 8e-3),
            "delay_max_us": Knob("HYSTART_DELAY_MAX", 8e-3),
        },
    ),
    "hystart++": Module(
        "net.inet.tcp.cc.hystartplusplus",
        joined(
            [
                note("These are for FreeBSD. Linux has it only as a patch, SUSSdeveloper/HyStartPP.", Need.MODULE),
                sysctl("net.inet.tcp.functions_default", "rack", "freebsd"),
                sysctl("net.inet.tcp.rack.features.hystartplusplus", 1, 0),
            ]
        ),
        {
            "min_rtt_thresh_us": Knob("minrtt_thresh"),
            "max_rtt_thresh_us": Knob("maxrtt_thresh"),
            "n_rtt_sample": Knob("n_rttsamples"),
            "css_growth_divisor": Knob("css_growth_div"),
            "css_rounds": Knob("css_rounds"),
            "min_rtt_divisor": Knob("The shift HSPP_CSS_MIN_RTT_DIV, in the Linux patch alone,"),
        },
    ),
    "search-2.0-module": _with(
        _SEARCH_2, total_bins=Knob("SEARCH_TOTAL_BINS"), rollback=_ROLLBACK, interpolate=Knob("do_intpld")
    ),
    "search-3.0": _with(
        _search(f"src/tcp_cubic.c of {_FASTER}, which replaces tcp_cubic", name="cubic"),
        note("It does not compile against Linux 6.1: mend the pointer's type at line 203.", Need.REBUILT_MODULE),
        note("Where CUBIC is built in, as in Debian, only a rebuilt kernel can replace it.", Need.REBUILT_KERNEL),
        extra_bins=_EXTRA,
        total_bins=Knob("SEARCH_TOTAL_BINS"),
        rollback=_ROLLBACK,
        missed_bins=Knob("search_missed_bins_threshold"),
    ),
    "search-3.1": _with(
        _search(f"tcp_cubic_search3.1.c of {_ATAEI} 89683e2"),
        note("Name the file tcp_cubic_search.c. For Linux 6.1, define the three newer macros that it uses."),
        extra_bins=_EXTRA,
        total_bins=Knob("SEARCH_TOTAL_BINS"),
        rollback=_ROLLBACK,
        alpha=Knob("search_alpha"),
    ),
    "search-4.1": _with(
        _search(
            f"tcp_cubic_search4.1.c of {_ATAEI} b7aceb0, for Linux 6.13", extra_bins=Knob("SEARCH_EXTRA_SENT_BINS")
        ),
        note("Its state does not fit a stock kernel: raise icsk_ca_priv to 256 bytes.", Need.REBUILT_KERNEL),
    ),
    "search-freebsd": Module(
        "",
        joined(
            [
                note("Build the kernel of maryam-ataei/FreeBSD_with_SEARCH at 80de07c.", Need.REBUILT_KERNEL),
                note("Its main branch does not compile. It has no SEARCH sysctl, only macros."),
                sysctl("net.inet.tcp.cc.algorithm", "newreno_search", "cubic"),
            ]
        ),
        {
            "thresh": Knob("SEARCH_THRESH", 100),
            "window_factor": Knob("SEARCH_WINDOW_SIZE_FACTOR", 10),
            "bins": Knob("SEARCH_BINS"),
            "extra_bins": _EXTRA,
        },
    ),
    "bbr": Module("", _control("bbr"), _BBR),
    "bbr-3": Module("", joined([note("Version 3 is not in Linux.", Need.REBUILT_KERNEL), _control("bbr")]), {}),
}


def deploy_rule(rule: ExitRule) -> Deployment:
    if type(rule) is NAMED["search"]:
        nearest = note("The nearest, search-2.0-module, needs a rebuilt kernel. search-3.1 fits a stock one.")
        return joined([note("search is the paper's pseudocode, and no module is that rule.", Need.NEW_CODE), nearest])
    if type(rule) is not NAMED.get(rule.name) or rule.name not in MODULES:
        return note(f"No module that is known here runs {title(rule)}. It would have to be written.", Need.NEW_CODE)
    module, ours, defaults = MODULES[rule.name], _values(rule), _values(type(rule)())
    parts = [module.source, *_parts(module, ours, defaults)]
    if isinstance(rule, HyStart):
        kernels = (rule.__doc__ or "").partition("\n")[0]
        parts += [note(kernels), note("The kernel decides which version runs: check 'uname -r'.")]
    if "total_bins" in module.knobs and ours["total_bins"] > MOST_BINS:
        parts += [note(f"Over {MOST_BINS} bins do not fit a stock kernel: raise icsk_ca_priv.", Need.REBUILT_KERNEL)]
    if rule.name == "search-4.1" and ours["window_factor"] < 1:
        parts += [note("The module cannot exit with a window_factor below 1.", Need.NEW_CODE)]
    return joined([part for part in parts if part.need is Need.NEW_CODE] or parts)  # The rest would set another rule.


def needs_no_rebuild(rule: ExitRule) -> bool:
    return deploy_rule(rule).need <= Need.MODULE


def elsewhere(rule: ExitRule) -> Deployment:
    """What other stacks have of it."""
    if not isinstance(rule, BinnedRule):
        return Deployment()
    freebsd = note("FreeBSD's SEARCH has no sysctl: its settings are macros. See search-freebsd.")
    quic = note("In QUIC, neqo has SEARCH with fixed constants. The nearest replay is search-4.1:extra_bins=16.")
    return quic if rule.name == "search-freebsd" else joined([freebsd, quic])


def _values(rule: ExitRule) -> dict[str, Any]:
    """With those that a module has in place of ours."""
    values = values_of(rule)
    if "train" in values:
        values["detect"] = values.pop("train") + 2 * values.pop("delay")
    if "min_rtt_divisor" in values:
        values["min_rtt_divisor"] = math.log2(values["min_rtt_divisor"])
    if "bins" in values:
        (started := type(rule)(**values)).start()
        values["extra_bins"] = vars(started)["extra"]
        if "total_bins" in (knobs := MODULES[rule.name].knobs):
            values["total_bins"] = values["bins"] + values["extra_bins"]
        if "extra_bins" not in knobs:
            del values["extra_bins"]
    return values


def _parts(module: Module, ours: Mapping[str, Any], defaults: Mapping[str, Any]) -> Iterator[Deployment]:
    for key, value in ours.items():
        if not (knob := module.knobs.get(key)):
            if value != defaults[key]:
                yield note(f"The module has nothing for {key}={as_text(value)}.", Need.NEW_CODE)
            continue
        exact = value * knob.scale
        whole, before = round(exact), round(defaults[key] * knob.scale)
        if not math.isclose(exact, whole):
            yield note(f"{knob.name} takes whole numbers, and {key} would make it {exact:.10g}.", Need.NEW_CODE)
        elif knob.name[0].isupper():
            if whole != before:
                yield note(f"{knob.name} must be {whole} in its source. Rebuild it.", Need.REBUILT_MODULE)
        elif module.name.startswith("net."):
            yield sysctl(f"{module.name}.{knob.name}", whole, before)
        else:  # A default is set too, since the host may have another value.
            yield parameter(module.name, knob.name, whole, before)
