"""Draws the chart of the benchmarks."""

from pathlib import Path

import matplotlib.pyplot as plt

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"


def ratios() -> dict[str, float]:
    found, header = {}, []
    for line in PAGE.read_text().splitlines():
        cells = [cell.strip(" `*") for cell in line.strip("|").split("|")]
        if not line.startswith("|") or not header:
            header = cells if line.startswith("|") else []
        elif "Ratio" in header and (ratio := cells[header.index("Ratio")]).endswith("x"):
            found[cells[0].replace("`", "")] = float(ratio[:-1])
    return found


def main() -> None:
    rows = ratios()
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.family": "sans-serif"})
    figure, axes = plt.subplots(figsize=(9, 0.8 + 0.27 * len(rows)), layout="constrained")
    colours = ["#2a6f97" if ratio >= 1 else "#b56576" for ratio in rows.values()]
    bars = axes.barh(list(rows), [ratio - 1 for ratio in rows.values()], left=1, color=colours)
    axes.bar_label(bars, [f"{ratio:g}x" for ratio in rows.values()], padding=3)
    axes.set(xscale="log", xlim=(min(1, *rows.values()) / 1.5, 1.5 * max(rows.values())))
    axes.set(xlabel="feedline's speed over the fastest peer's", ylim=(len(rows) - 0.4, -0.6))
    ticks = [tick for tick in (0.5, 1, 2, 5, 10, 20, 50) if tick < axes.get_xlim()[1]]
    axes.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
    axes.minorticks_off()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(PAGE.with_suffix(".svg"), metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
