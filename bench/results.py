"""From timings to ratios, and from ratios to tables."""

from collections import defaultdict
from functools import partial
from statistics import geometric_mean
from typing import NamedTuple

US = "streamgda"


class Ratio(NamedTuple):
    """streamgda beside one peer, at the fastest of that peer's variants."""

    ours: dict
    peer: dict

    @property
    def speedup(self):
        ours, peer = (run["seconds"] / run.get("work", 1) for run in self)
        return peer / ours

    @property
    def is_met(self):
        return self.speedup >= (self.peer.get("faster") or 1 / (self.peer.get("within") or 1e99))

    def __str__(self):
        slower = self.peer.get("within") or self.speedup < 1
        text = f"{1 / self.speedup:.2f}× its cost" if slower else f"{self.speedup:.1f}× faster"
        target = self.peer.get("faster") or self.peer.get("within")
        return text + _verdict(target, self.is_met)


def _verdict(target, is_met):
    return "" if not target else f" (target {target:g})" if is_met else f" (**misses {target:g}**)"


def _grouped(records, key):
    groups = defaultdict(list)
    for record in records:
        groups[key(record)].append(record)
    return groups


def ratios(records):
    """For each case of a section, its ratios by peer."""
    for case, runs in _grouped(records, lambda run: run["case"]).items():
        peers = _grouped(runs, lambda run: run["who"].split(" (")[0])
        if US in peers:
            [ours] = peers.pop(US)
            fastest = {name: min(v, key=lambda run: run["seconds"]) for name, v in peers.items()}
            yield case, {name: Ratio(ours, peer) for name, peer in fastest.items()}


def _time(run):
    return f"{run['seconds'] * 1e3:,.1f} ms" if run["seconds"] < 1 else f"{run['seconds']:.2f} s"


def _errors(*runs):
    return " / ".join("–" if run.get("error") is None else f"{run['error']:.0e}" for run in runs)


def _array_rows(records):
    yield "case", US, "scikit-learn", "NumPy loop", "times the limit", "error: ours / scikit-learn"
    for case, by_peer in ratios(records):
        if len(by_peer) == 2:
            ours, peer = sklearn = by_peer["scikit-learn"]
            limit = f"{ours['seconds'] / ours['limit']:.1f}"
            yield case, _time(ours), sklearn, by_peer["NumPy loop"], limit, _errors(ours, peer)


def _figure_rows(records):
    yield "case", "measure", "figure"
    for run in records:
        for name, value, most in run["figures"]:
            yield run["case"], name, f"{value:.3g}{_verdict(most, value <= (most or value))}"


def _scores(name, *runs):
    return " / ".join(f"{run[name]:.4f}" if name in run else "–" for run in runs)


def _peer_rows(records):
    checks = {
        "error": _errors,
        **{name: partial(_scores, name) for name in ("log_loss", "accuracy")},
    }
    checks = {name: show for name, show in checks.items() if any(name in run for run in records)}
    titles = (f"{name.replace('_', ' ')}: ours / its" for name in checks)
    yield "case", US, "beside", "its time", "ratio", *titles
    for case, by_peer in ratios(records):
        for ratio in by_peer.values():
            ours, peer = ratio
            checked = (show(*ratio) for show in checks.values())
            yield case, _time(ours), peer["who"], _time(peer), ratio, *checked


def _accuracy_rows(records):
    """Log losses, and each model's ratio to LightGBM over all the tables."""
    models = list(records[0]["losses"])
    yield "table", "train rows", "FDA's time", *models
    for run in records:
        losses = run["losses"]
        cells = {model: f"{loss:.4f}" for model, loss in losses.items()}
        if losses["FDA"] > losses["LightGBM"]:
            cells["FDA"] = f"**{cells['FDA']}**"
        yield run["case"], f"{run['rows']:,}", _time(run), *cells.values()
    padded = [{model: loss + 0.05 for model, loss in run["losses"].items()} for run in records]
    means = (geometric_mean(own[model] / own["LightGBM"] for own in padded) for model in models)
    yield "ratio to LightGBM", "", "", *(f"{mean:.3f}" for mean in means)


def _corner_rows(records):
    """A line for each input, with a column for each job."""
    lines = defaultdict(dict)
    for case, by_peer in ratios(records):
        name, job = case.rsplit(", ", 1)
        for ratio in by_peer.values():
            cost = f"{1 / ratio.speedup:.2f}"
            lines[name][job] = cost if ratio.is_met else f"**{cost} (miss)**"
    jobs = list({job: None for line in lines.values() for job in line})
    yield "cost per value, times the tuned case's (target 2)", *jobs
    for name, line in lines.items():
        yield name, *(line.get(job, "–") for job in jobs)


def tables(records):
    """Markdown, with a heading for each section."""
    parts = []
    for section, runs in _grouped(records, lambda run: run["section"]).items():
        layouts = {
            "Arrays": _array_rows,
            "Corners: arrays": _corner_rows,
            "Accuracy": _accuracy_rows,
        }
        layout = _figure_rows if "figures" in runs[0] else layouts.get(section, _peer_rows)
        header, *rows = layout(runs)
        lines = (
            f"| {' | '.join(map(str, row))} |" for row in (header, ["---"] * len(header), *rows)
        )
        parts.append("\n".join([f"### {section}", "", *lines]))
    return "\n\n".join(parts)
