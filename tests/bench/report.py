"""The side-by-side benchmark's tables and chart."""

import re
import statistics
from dataclasses import dataclass
from pathlib import Path

from peer import RUNTIMES
from timing import header, markdown

DOCS = Path(__file__).parents[2] / "docs"
COLOURS = dict(zip(("Ferrule", *RUNTIMES), ("#c2410c", "#1d4ed8", "#0d9488", "#7c3aed", "#6b7280"), strict=True))


@dataclass
class Result:
    name: str
    operations: float
    times: dict[str, list[float]]  # by runtime, in milliseconds for each round that it took part in
    peaks: list[float]  # in GFLOP/s, for each round

    def speed_ups(self, runtime: str) -> list[float]:
        return [theirs / ours for theirs, ours in zip(self.times[runtime], self.times["Ferrule"], strict=False)]

    def speed_up(self, runtime: str) -> float:
        return statistics.median(self.speed_ups(runtime))

    def fastest_peer(self) -> str:
        return min((runtime for runtime in self.times if runtime != "Ferrule"), key=self.speed_up)


def table_header() -> str:
    return header("Model", *COLOURS, "Times as fast", "Middle half of the rounds", "Of the peak")


def table_row(result: Result) -> str:
    times = (f"{statistics.median(result.times[key]):.2f}" if key in result.times else "fails" for key in COLOURS)
    ratios = sorted(result.speed_ups(result.fastest_peer()))
    share = result.operations / 1e6 / statistics.median(result.times["Ferrule"]) / statistics.median(result.peaks)
    spread = f"{ratios[len(ratios) // 4]:.2f} to {ratios[-1 - len(ratios) // 4]:.2f}"
    return markdown(result.name, *times, f"**{statistics.median(ratios):.2f}**", spread, f"{share:.0%}")


def summary(results: list[Result]) -> str:
    mean = statistics.geometric_mean(result.speed_up(result.fastest_peer()) for result in results)
    peak = statistics.median(peak for result in results for peak in result.peaks)
    return f"\nGeometric mean: **{mean:.2f}** times as fast as the fastest peer. Peak: {peak:.0f} GFLOP/s."


def chart(results: list[Result]) -> str:
    """A group of bars for each model, on which its fastest peer is 1."""
    left, unit, bar, top = 150, 260, 9, 50
    step = bar * (len(COLOURS) + 1)
    bottom = top + step * len(results)
    width = left + 60 + round(unit * max(2, *(result.speed_up(result.fastest_peer()) for result in results)))
    shapes = [
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="10" y="16" font-weight="bold">Speed beside the fastest peer (longer is faster)</text>',
        *(
            f'<text x="{10 + 115 * place}" y="36" fill="{colour}">■ {runtime}</text>'
            for place, (runtime, colour) in enumerate(COLOURS.items())
        ),
    ]
    for row, result in enumerate(results):
        y, best = top + row * step, result.speed_up(result.fastest_peer())
        shapes.append(f'<text x="{left - 8}" y="{y + 26}" text-anchor="end">{result.name}</text>')
        shapes.append(f'<text x="{left + 4 + unit * best:.0f}" y="{y + bar}">{best:.2f}</text>')
        for place, (runtime, colour) in enumerate(COLOURS.items()):
            length = unit * best / result.speed_up(runtime) if runtime in result.times else 0
            shapes.append(
                f'<rect x="{left}" y="{y + place * bar}" width="{length:.0f}" height="{bar - 1}" fill="{colour}"/>'
            )
    shapes.append(f'<path d="M{left + unit} {top - 4}V{bottom}" stroke="black" stroke-dasharray="3"/>')
    shapes.append(f'<text x="{left + unit}" y="{bottom + 14}" text-anchor="middle">1</text>')
    size = f'width="{width}" height="{bottom + 22}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *shapes, "</svg>\n"])


def publish(section: str, groups: list[list[Result]], draws_chart: bool) -> None:
    """Replaces what stands between the section's markers, if the manual has them."""
    tables = "\n\n".join("\n".join([table_header(), *map(table_row, results), summary(results)]) for results in groups)
    page = DOCS / "speed.md"
    page.write_text(
        re.sub(rf"(?s)(?<=<!-- {section} -->\n).*?(?=<!-- end -->)", f"{tables}\n", page.read_text(), count=1)
    )
    if draws_chart:
        (DOCS / "speed.svg").write_text(chart([result for results in groups for result in results]))
