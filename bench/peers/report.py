"""The figures of a comparison, as text, a Markdown table and an SVG chart."""

import json
import math
import statistics
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from xml.etree import ElementTree

# The chart's measures, in pixels.
WIDTH, LABELS, BARS, LINE, TOP = 790, 220, 420, 24, 56
COLOURS = {"infer": "#2f6fb3", "train": "#c9682c", "custom": "#4b8f55", "sweep": "#7a5ba8"}


@dataclass
class Row:
    """One workload's median milliseconds a step."""

    name: str
    mode: str
    batch: int
    group: str
    note: str
    peers: dict[str, float]
    lattec: float | None = None
    failure: str = ""

    @property
    def fastest_peer(self) -> str:
        return min(self.peers, key=self.peers.__getitem__)

    @property
    def speedup(self) -> float:
        """Over the fastest peer; 0 if lattec has no time."""
        return self.peers[self.fastest_peer] / self.lattec if self.lattec else 0

    def __str__(self) -> str:
        cells = [f"{self.name:11}{self.mode:6}b{self.batch:<4}", *(f"{p} {ms:.4g}" for p, ms in self.peers.items())]
        if self.failure:
            cells.append(f"lattec FAILED {self.failure}")
        elif self.lattec:
            cells.append(f"lattec {self.lattec:.4g}  x{self.speedup:.2f}")
        return "  ".join([*cells, self.note]).rstrip()


class Journal:
    """The rows measured so far, as a line of JSON each, so that a comparison can be made in several runs."""

    def __init__(self, path: Path | None, setting: str) -> None:
        self.path, self.setting = path, setting
        self.rows: dict[tuple[str, str, int], Row] = {}
        for number, line in enumerate(path.read_text().splitlines() if path and path.exists() else [], 1):
            try:
                fields = json.loads(line)
                theirs, row = fields.pop("setting"), Row(**fields)
            except (ValueError, KeyError, TypeError, AttributeError) as fault:
                raise SystemExit(f"{path}:{number}: this is not a row of a comparison") from fault
            if theirs != setting:
                raise SystemExit(f"{path}:{number}: this row is from {theirs}, and this run is on {setting}")
            self.rows[row.name, row.mode, row.batch] = row

    def keep(self, row: Row) -> Row:
        """Add a row, unless lattec has no time in it: a later run then tries again."""
        if self.path and row.lattec:
            with self.path.open("a") as file:
                print(json.dumps({"setting": self.setting, **asdict(row)}), file=file)
        return row


def summary(rows: list[Row]) -> dict[str, float]:
    """Return the geometric mean speed-up of each group with no failure, the worst row's, and counts of bad rows."""
    groups: dict[str, list[float]] = {}
    for row in rows:
        groups.setdefault(row.group, []).append(row.speedup)
    means = {group: round(statistics.geometric_mean(values), 3) for group, values in groups.items() if all(values)}
    worst = min((row.speedup for row in rows if row.lattec), default=0)
    slower = sum(0 < row.speedup < 1 for row in rows)
    return {**means, "worst": round(worst, 3), "slower": slower, "failed": sum(bool(row.failure) for row in rows)}


def markdown(rows: list[Row], setting: str) -> str:
    peers = list(dict.fromkeys(peer for row in rows for peer in row.peers))
    table = [["Network", "Step", "Batch", *peers, "lattec", "Speed-up"], ["---"] * 2 + ["--:"] * (len(peers) + 3)]
    for row in rows:
        times = [f"{ms:.4g}" if ms else "" for ms in (*map(row.peers.get, peers), row.lattec)]
        verdict = "failed" if row.failure else f"{row.speedup:.2f}" if row.lattec else ""
        table.append([row.note or row.name, row.mode, str(row.batch), *times, verdict])
    means = ", ".join(f"{group} {mean:.2f}" for group, mean in summary(rows).items() if group in COLOURS)
    lines = [f"Median milliseconds a step, and the speed-up over the fastest peer. {setting}.", ""]
    lines += ["| " + " | ".join(cells) + " |" for cells in table]
    return "\n".join([*lines, "", f"Geometric means: {means or 'none'}.", ""])


def chart(rows: list[Row], setting: str) -> str:
    """Draw each speed-up as a bar from 1, on a logarithmic axis. Of the sweep it draws the worst, median and best rows."""
    swept = sorted((row for row in rows if row.lattec and row.group == "sweep"), key=lambda row: row.speedup)
    rows = [row for row in rows if row.lattec and row.group != "sweep"]
    ranks = {"worst": 0, "median": len(swept) // 2, "best": -1} if swept else {}
    rows += [replace(swept[rank], name=f"sweep's {name}") for name, rank in ranks.items()]
    powers = [math.log2(row.speedup) for row in rows]
    low, high = math.floor(min([0.0, *powers])), math.ceil(max([1.0, *powers]))
    bottom = TOP + LINE * len(rows)
    svg = ElementTree.Element(
        "svg",
        {
            "xmlns": "http://www.w3.org/2000/svg",
            "viewBox": f"0 0 {WIDTH} {bottom + LINE}",
            "width": str(WIDTH),
            "font-family": "sans-serif",
            "font-size": "13",
            "fill": "#222",
        },
    )

    def add(tag: str, text: str | None = None, **attributes: object) -> None:
        named = {name.replace("_", "-"): str(value) for name, value in attributes.items()}
        ElementTree.SubElement(svg, tag, named).text = text

    def x(power: float) -> int:
        return round(LABELS + BARS * (power - low) / (high - low))

    add("rect", width="100%", height="100%", fill="white")
    add("text", "lattec's speed-up over the fastest peer", x=10, y=22, font_size=16, font_weight="bold")
    add("text", setting, x=10, y=41, font_size=11, fill="#666")
    for tick in range(low, high + 1):
        add("line", x1=x(tick), x2=x(tick), y1=TOP, y2=bottom, stroke="#ddd" if tick else "#222")
        add("text", f"{2.0**tick:g}x", x=x(tick), y=bottom + 16, text_anchor="middle")
    for index, (row, power) in enumerate(zip(rows, powers, strict=True)):
        y, (left, right) = TOP + LINE * index, sorted((x(0), x(power)))
        add("text", f"{row.name}, {row.mode}, batch {row.batch}", x=LABELS - 8, y=y + 16, text_anchor="end")
        add("rect", x=left, y=y + 4, width=right - left, height=LINE - 8, fill=COLOURS[row.group])
        add("text", f"{row.speedup:.2f}x {row.fastest_peer}", x=right + 6, y=y + 16)
    ElementTree.indent(svg)
    return ElementTree.tostring(svg, encoding="unicode") + "\n"
