"""Figures are checked by their data and labels, not by their pixels."""

import re
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from kit.commands import CAMPAIGN, FLOWS, LABELS, ROOT, searchtrace

import searchtrace as st
from searchtrace.api.figures import KINDS
from searchtrace.present.plots.style import BUILT_IN
from searchtrace.stats.answers import without_predictions


@pytest.fixture(autouse=True)
def no_global_change():
    before = dict(matplotlib.rcParams)
    yield
    plt.close("all")
    assert dict(matplotlib.rcParams) == before


def key(ax):
    return [text.get_text() for text in (ax.figure.legends or [ax.get_legend()])[0].get_texts()]


def fits(figure):
    """Nothing is cut off, and the layout has not squeezed a panel away."""
    figure.draw_without_rendering()
    box, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
    roomy = all(ax.get_position().height * height > 0.15 for ax in figure.axes)
    return roomy and box.x0 > -0.02 and box.y0 > -0.02 and box.x1 < width + 0.02 and box.y1 < height + 0.02


@pytest.mark.parametrize("name", ["lte", "wired-hystart-on", "wired-small-rwnd", "wired-random-loss"])
def test_every_figure_of_a_flow_has_labels_and_fits_a_column(name):
    result = st.analyze(FLOWS / f"{name}.pcap.gz", ["hystart", "search", "hystart++", "best"])
    for kind in KINDS:
        axes = np.ravel(result.plot(kind))
        assert axes[-1].get_xlabel(), kind
        assert all(ax.get_ylabel() for ax in axes), kind
        assert fits(axes[0].figure), kind


def test_the_flow_figure_marks_each_event_where_the_table_puts_it():
    result = st.analyze(FLOWS / "wired.pcap.gz")
    row, axes = result.table.iloc[0], result.plot()
    for ax in axes:
        upright = {line.get_xdata()[0] for line in ax.lines if len(line.get_xdata()) == 2}
        assert {*result.table.exit_s.dropna(), row.chokepoint_s, row.first_loss_s} <= upright
        assert not ax.patches
    assert "hystart++: loss first, predicted" in axes[0].figure.legends[0].get_title().get_text()


def test_figures_draw_on_the_callers_axes():
    result, (figure, axes) = st.analyze(FLOWS / "wired.pcap.gz"), plt.subplots(5)
    assert result.plot(ax=axes[:4]) == list(axes[:4])
    assert result.plot("hystart", ax=axes[4]) is axes[4]
    assert (plt.get_fignums(), list(figure.get_size_inches())) == (
        [figure.number],
        matplotlib.rcParams["figure.figsize"],
    )
    with pytest.raises(st.UsageError, match="4 panels"):
        result.plot(ax=axes[0])
    with pytest.raises(st.UsageError, match="Did you mean 'flight'"):
        result.plot("fligth")


def test_a_cdf_is_over_all_runs_and_says_so(runs):
    ax = st.plot.exit_times(without_predictions(runs))
    assert ax.lines[0].get_ydata()[-1] == 27 / 36  # Nine senders ran HyStart, which censors SEARCH.
    assert key(ax)[0] == "search (27/36)"
    assert "below 1" in ax.figure.legends[0].get_title().get_text()


def test_every_figure_of_many_runs_fits_a_column(runs):
    for name in ("exit_times", "exit_windows", "goodputs", "headroom", "mean_exits", "triggers", "verdicts"):
        ax = getattr(st.plot, name)(runs)
        title = "Replayed" if name in ("exit_windows", "triggers") else "Replayed and predicted"
        assert (ax.get_title("left"), fits(ax.figure)) == (title, True), name
    for name in ("retransmissions", "throughputs", "throughput_by_window"):
        ax = getattr(st.plot, f"measured_{name}")(runs, by="sender")
        assert (ax.get_title("left"), fits(ax.figure), len(key(ax))) == ("Measured", True, 3), name
    assert fits(st.plot.measured_means(runs, "resent_packets", by=["link", "sender"]).figure)


def test_a_rule_has_one_look_everywhere_and_its_own_in_grey(runs):
    assert len({look.marker for look in BUILT_IN.values()}) == len(BUILT_IN)
    colours = [
        st.plot.goodputs(rows).figure.legends[0].legend_handles[at].get_color()
        for rows, at in ((runs, 1), (runs[1::4], 0))
    ]
    assert colours[0] == colours[1] == BUILT_IN["hystart"].colour


def test_download_times_have_students_interval_and_no_survivors_bias():
    times = pd.DataFrame({"size_mb": [1, 1, 1, 2], "download_s": [1.0, 2.0, 3.0, 2.0]})
    ax = st.plot.measured_downloads(times)
    assert ax.lines[0].get_xydata().tolist() == [[1, 2]]
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(2 + 4.303 / 3**0.5, abs=1e-3)


def test_a_sweep_is_a_curve_or_a_heat_map():
    files = CAMPAIGN / "lte/hystart-off"
    curve = st.sweep(files, "search", {"thresh": [0.2, 0.9]}).plot()
    assert curve.lines[0].get_xydata().tolist() == [[0.2, 100], [0.35, 100], [0.9, 0]]
    heat = st.sweep(files, "hystart", {"train": [True, False], "delay": [True, False]}).plot("late_share")
    assert heat.collections[0].get_array()[0, 0] == 100
    assert fits(heat.figure)


def test_labels_stay_text_and_no_data_is_a_message(runs):
    ax = st.plot.measured_throughputs(runs.assign(sender=r"_$\frac{$"), by="sender")
    assert fits(ax.figure)
    assert key(ax) == [r" _\$\frac{\$ (36)"]
    with pytest.raises(st.InputError, match="nothing to draw"):
        st.plot.exit_times(without_predictions(runs[runs.status == "censored"]))


def test_pdfs_embed_truetype(runs):
    searchtrace("analyze", FLOWS / "wired.pcap.gz", "--plot", "a.pdf")
    st.plot.verdicts(runs).figure.savefig("b.pdf")
    st.plot.save(st.plot.verdicts(runs, ax=plt.subplots()[1]), "c.pdf")
    for name in ("a.pdf", "b.pdf", "c.pdf"):
        assert set(re.findall(rb"/FontFile2|/Type3", Path(name).read_bytes())) == {b"/FontFile2"}


def test_measured_figures_count_a_flow_once_whatever_the_rules():
    once, four_times = (st.batch(CAMPAIGN / "lte", rules, labels=LABELS) for rules in ("best", None))
    assert (
        key(st.plot.measured_throughputs(once)) == key(st.plot.measured_throughputs(four_times)) == ["all flows (12)"]
    )


@pytest.mark.parametrize("column", ["sender_exit_s", "sender_exit_bdp_ratio", "responses", "initial_rtt_ms"])
def test_any_measured_number_has_a_mean_over_flows(runs, column):
    ax = st.plot.measured_means(runs, column)
    assert ax.lines[0].get_xdata()[0] == pytest.approx(runs.drop_duplicates("file")[column].mean())


@pytest.mark.parametrize("column", ["exit_s", "link"])
def test_a_replayed_or_text_column_is_not_passed_off_as_measured(runs, column):
    with pytest.raises(st.UsageError, match="not a number that was measured"):
        st.plot.measured_means(runs, column)


def three_panels(runs, **options):
    figure, axes = plt.subplots(1, 3, figsize=(7.1, 2.4), layout="constrained")
    for draw, ax in zip((st.plot.exit_times, st.plot.goodputs, st.plot.headroom), axes, strict=True):
        draw(runs, ax=ax, **options)
    return figure, axes


@pytest.mark.parametrize("legend", [True, False, "shared"])
def test_figures_compose_without_titles_or_a_legend_over_the_data(runs, legend):
    figure, axes = three_panels(runs, legend=legend)
    assert fits(figure)
    legends = [*figure.legends, *filter(None, (ax.get_legend() for ax in axes))]
    assert len(legends) == {True: 3, False: 0, "shared": 1}[legend]
    for ax in axes:
        assert not ax.get_title("left")
        assert "predicted; filled: replayed" in key(ax) if legend else "replayed and predicted" in ax.get_xlabel()
        assert min(ax.bbox.size / figure.dpi) > 1.1
        assert not any(one.get_window_extent().overlaps(ax.bbox) or one.get_title().get_text() for one in legends)
    assert [text.get_text() for text in axes[1].texts] == ([] if legend else ["measured"])
    assert st.plot.measured_throughputs(runs, ax=plt.subplots()[1]).get_xlabel().startswith("Measured")


def test_a_shared_legend_drops_a_count_that_differs_between_panels(runs):
    runs, (_, (left, right)) = without_predictions(runs), plt.subplots(1, 2, layout="constrained")
    st.plot.exit_times(runs, ax=left, legend="shared")
    assert key(left)[0] == "search (27/36)"
    st.plot.exit_times(runs[runs.link == "geo"], ax=right, legend="shared")
    assert key(left)[0] == "search"
    with pytest.raises(st.UsageError, match="'shared'"):
        st.plot.exit_times(runs, legend="off")


def made_up(**columns):
    return pd.DataFrame(columns).assign(file="a", algorithm="search", rule="search", params="", status="exited")


@pytest.mark.parametrize(("values", "scale"), [([1, 20], "linear"), ([0.3, 40], "log"), ([0, 1, 90], "symlog")])
def test_an_axis_is_logarithmic_where_values_span_decades(values, scale):
    ax = st.plot.goodputs(made_up(goodput_mbps=values))
    assert ax.get_xscale() == scale
    assert ax.get_xlim()[0] <= values[0] < values[-1] < ax.get_xlim()[1]


def test_headroom_without_a_loss_is_drawn_as_a_lower_bound():
    rows = made_up(headroom_rtts=[4, None], headroom_at_least_s=[None, 3], min_rtt_ms=600, goodput_mbps=[1, 2])
    points, _, arrows = (ax := st.plot.headroom(rows)).lines
    assert (points.get_xydata().tolist(), arrows.get_xydata().tolist()) == ([[4, 1], [5, 2]], [[5, 2]])
    assert key(ax) == ["search (2/2)", "lower bound"]


def test_verdict_shares_are_of_the_runs_that_can_be_judged():
    ax = st.plot.verdicts(made_up(verdict=["early", "late", "late", "late", "unknown"]))
    assert [bar.get_width() for bar in ax.patches] == [25, 0, 75]
    assert ax.get_yticklabels()[0].get_text() == "search (4/5)"
    assert st.plot.verdicts(made_up(verdict=["unknown"])).texts[0].get_text() == "no flow can be judged"


def test_each_exit_window_has_its_probability_among_all_runs():
    ax = st.plot.exit_windows(made_up(exit_cwnd_segments=[40, 75, 40, None]), cumulative=False)
    assert ax.lines[0].get_xydata().tolist() == [[40, 0.5], [75, 0.25]]


def test_rtts_go_by_packet_number_with_a_band_for_each_group():
    files = sorted((CAMPAIGN / "lte/hystart-off").glob("*.pcap.gz"))[:3]
    ax = st.plot.measured_rtts({"one": st.analyze(files[0]), "two": st.analyze(files[1:])})
    assert (key(ax), len(ax.collections)) == (["one (1)", "two (2)"], 2)
    acks, mss_bytes = st.read(files[0]).flow().acks, st.analyze(files[0]).table.mss_bytes[0]
    assert ax.lines[0].get_xydata()[99].tolist() == [100, acks[acks.acked_bytes > 99 * mss_bytes].rtt_us.iloc[0] / 1e3]
    with pytest.raises(st.UsageError, match="no RTT samples"):
        st.plot.measured_rtts(made_up(exit_s=[1]))


def half_filled(ax):
    return [point for line in ax.lines if line.get_fillstyle() == "left" for point in line.get_xydata().tolist()]


def test_the_poster_predicts_hystart_plus_plus_where_a_replay_has_no_exit(runs):
    file = CAMPAIGN / "geo/hystart-off/run2.pcap.gz"
    rows = runs[runs.file == str(file)]
    replayed, before = rows[rows.algorithm == "hystart++"].iloc[0], rows.copy()
    assert replayed.status == "loss-first"
    axes = st.plot.poster(file, jobs=1)
    ((exit_s, _),), ((goodput_mbps, _),), ((headroom_rtts, _),) = map(half_filled, axes)
    assert exit_s > 5 * replayed.min_rtt_ms / 1e3 + replayed.first_action_s  # Five conservative rounds
    assert 0.5 < goodput_mbps / replayed.capacity_mbps < 1.1
    assert headroom_rtts > 0
    assert "hystart++ (1/1, 1 predicted)" in key(axes[0])
    assert "predicted; filled: replayed" in key(axes[0])
    assert fits(axes[0].figure)
    assert half_filled(st.plot.poster(rows, jobs=1)[0]) == [[exit_s, 1]]
    pd.testing.assert_frame_equal(rows, before)


def test_the_poster_takes_result_files_and_counts_a_run_once(runs):
    rows = runs[runs.link == "geo"]  # 12 captures
    rows.to_csv("all.csv", index=False)
    rows[rows.algorithm == "hystart"].to_csv("again.csv", index=False)
    for files in ("all.csv", ["all.csv", "again.csv"]):
        assert key(st.plot.poster(files, "hystart", legend=True)[0])[0] == "hystart (12/12)"
    st.what_if(rows.file.iloc[0], "hystart", runs=1).table.to_csv("predicted.csv", index=False)
    with pytest.raises(st.UsageError, match="Give one that batch or sweep made"):
        st.plot.poster(["all.csv", "predicted.csv"])


def test_the_poster_says_what_it_could_not_simulate_or_find(runs):
    rows = without_predictions(runs[runs.link == "geo"])
    with pytest.warns(UserWarning, match="leaves out .* hold no prediction, so give the captures"):
        assert "hystart++ (0/12)" in key(st.plot.poster(rows)[0])
    with pytest.raises(st.UsageError, match="rows lack bbr"):
        st.plot.poster(rows, "bbr")


def test_side_by_side_no_legend_is_wider_than_its_axes():
    runs = st.batch(CAMPAIGN / "lte", labels=LABELS, jobs=1)
    rtts = {"a wired link, with HyStart switched off in the kernel": st.analyze(FLOWS / "wired.pcap.gz")}
    plot = st.plot
    for row in (
        [(plot.exit_times, runs), (plot.goodputs, runs), (plot.headroom, runs)],
        [(plot.exit_windows, runs), (plot.triggers, runs), (plot.verdicts, runs)],
        [(plot.measured_rtts, rtts), (plot.verdicts, runs), (plot.mean_exits, runs)],
    ):
        figure, axes = plt.subplots(1, 3, figsize=(7.1, 2.2), layout="constrained")
        for ax, (draw, source) in zip(axes, row, strict=True):
            draw(source, ax=ax)
        figure.draw_without_rendering()
        assert all(ax.get_legend().get_window_extent().width <= ax.bbox.width for ax in axes if ax.get_legend())


def test_nothing_is_drawn_in_flight_during_a_pause():
    flow = st.read(ROOT / "data/web/video/cubic.pcap.gz").flow()
    time_s, flight_mb = flow.replay().plot("transfer")[0].lines[1].get_data()
    pauses_s = (flow.responses.start_s - flow.responses.idle_before_s / 2)[1:]
    assert list(flight_mb[time_s.searchsorted(pauses_s)]) == [0] * 4  # Each step is drawn up to its point.


def test_senders_on_one_flow_share_their_scales():
    senders = ["cubic", "cubic:initial_window=32"]
    guess = st.what_if(ROOT / "data/web/browse/cubic.pcap.gz", "hystart", sender=senders)
    first, _, second, _ = guess.plot(ax=plt.subplots(2, 2)[1])
    assert first.get_xlim() == second.get_xlim()
    assert (first.get_xlabel(), first.get_ylabel()) == ("Predicted time in responses (s)", "")


STOCK = ROOT / "data/paths/geo/hystart.pcap.gz"


@pytest.mark.parametrize("kind", ["flow", "flight", "transfer"])
def test_a_predicted_exit_is_drawn_with_its_range_and_no_line_through_the_recorded_curves(kind):
    result = st.analyze(STOCK)
    axes, rows = np.ravel(result.plot(kind)), result.table.dropna(subset="predicted_exit_s")
    assert len(rows) >= 2
    assert [x for x, _ in half_filled(axes[0])] == pytest.approx(list(rows.predicted_exit_s), rel=1e-5)
    pairs = [list(line.get_xdata()) for ax in axes for line in ax.lines if len(line.get_xdata()) == 2]
    for row in rows.itertuples():
        assert pytest.approx([row.predicted_exit_low_s, row.predicted_exit_high_s], rel=1e-5) in pairs
        assert pytest.approx([row.predicted_exit_s] * 2, rel=1e-5) not in pairs
        assert row.predicted_exit_high_s < axes[-1].get_xlim()[1]
    assert "recorded sender's" in axes[0].figure.legends[0].get_title().get_text()
    assert fits(axes[0].figure)


@pytest.mark.parametrize("rules", [None, "all"])
def test_the_figure_of_a_stock_sender_names_every_rule_and_shades_nothing(rules):
    result = st.analyze(STOCK, rules)
    exits, *curves = result.plot()
    assert fits(exits.figure)
    for text, row in zip(exits.texts, result.table.itertuples(), strict=True):
        assert text.get_text().startswith(row.rule)
        assert text.get_text().endswith("predicted") == pd.notna(row.predicted_status)
        assert exits.figure.bbox.contains(*text.get_window_extent().max)
    assert not any(ax.patches for ax in curves)


def test_bunched_acks_are_drawn_under_a_mean_that_keeps_to_the_links_rate():
    result = st.analyze(ROOT / "data/paths/lte/hystart.pcap.gz")
    curves = {line.get_label(): line.get_ydata() for line in result.plot()[-1].lines}
    link_mbps = 60.3  # Of the emulated link
    assert max(curves["at each ACK"]) > 2 * link_mbps
    assert max(curves["mean of 3.5 RTTs"]) == pytest.approx(link_mbps, rel=0.15)
