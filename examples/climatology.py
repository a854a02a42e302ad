"""Average a daily field with missing values by month and by region, and draw it as a PNG file."""

import argparse
import calendar
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import shoal

try:
    from matplotlib.figure import Figure
except ImportError:
    raise SystemExit("climatology: drawing needs matplotlib: pip install matplotlib") from None

Floats = NDArray[np.floating]
LATITUDES, LONGITUDES = np.linspace(-88, 88, 45), np.linspace(-178, 178, 90)
REGIONS = "Southern extratropics", "Tropics", "Northern extratropics"


def temperatures(days: int, missing: float) -> Floats:
    """Return made-up temperatures in °C, of shape [day, latitude, longitude], with gaps."""
    rng = np.random.default_rng(0)
    north, east = np.radians(LATITUDES)[:, None], np.radians(LONGITUDES)
    season = -np.cos(2 * np.pi * (np.arange(days) - 15) / 365.25)[:, None, None]
    amplitude = np.sin(north) * (14 + 8 * np.sin(2 * east + 3 * north))
    field: Floats = (44 * np.cos(north) - 17 + amplitude * season).astype(np.float32)
    field += 4 * rng.standard_normal(field.shape, np.float32)
    field[rng.random(field.shape, np.float32) < missing] = np.nan
    return field


def climatology(field: Floats, months: NDArray[np.integer]) -> tuple[Floats, Floats]:
    """Return the mean of each month: in each cell, and in each region by area."""
    maps = shoal.unsorted_segment_mean(field, months, 12, skip_nan=True)
    latitudes = np.broadcast_to(LATITUDES[:, None], field.shape[1:])
    regions, areas = shoal.digitize(latitudes, [-23.5, 23.5]), np.cos(np.radians(latitudes))
    cycles = shoal.unsorted_segment_mean(
        maps, regions, len(REGIONS), axis=(1, 2), weights=areas, skip_nan=True
    )
    return maps, cycles


def draw(maps: Floats, cycles: Floats, path: Path) -> None:
    figure = Figure(figsize=(10, 6), dpi=150, layout="constrained")
    panels = figure.subplot_mosaic("AB;CC")
    colors = {"cmap": "RdBu_r", "vmin": -40, "vmax": 40}
    for panel, month in (panels["A"], 0), (panels["B"], 6):
        mesh = panel.pcolormesh(LONGITUDES, LATITUDES, maps[month], **colors)  # type: ignore[arg-type]
        panel.set(title=calendar.month_name[month + 1], xlabel="longitude", ylabel="latitude")
    figure.colorbar(mesh, ax=panels["B"], label="mean temperature (°C)")
    panels["C"].plot(calendar.month_abbr[1:], cycles, marker="o", label=REGIONS)
    panels["C"].set(title="The annual cycle of generated data", ylabel="mean temperature (°C)")
    panels["C"].legend(loc="lower center")
    figure.savefig(path, format="png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--years", type=int, default=10, help="the length of the record (default: %(default)s)")
    add("--missing", type=float, default=0.05, help="the share of NaN (default: %(default)s)")
    add("--output", type=Path, default="climatology.png", help="the PNG (default: %(default)s)")
    args = parser.parse_args()
    if not (1 <= args.years <= 200 and 0 <= args.missing <= 1):
        parser.error("--years must be from 1 to 200, and --missing from 0 to 1")

    dates = np.datetime64("2001-01-01") + np.arange(365 * args.years)
    months = dates.astype("datetime64[M]").astype(np.int64) % 12
    maps, cycles = climatology(temperatures(len(dates), args.missing), months)
    try:
        draw(maps, cycles, args.output)
    except OSError as error:
        raise SystemExit(f"climatology: {error}") from None
    for region, cycle in zip(REGIONS, cycles.T, strict=True):
        print(f"{region}: {cycle[0]:.1f} °C in January, and {cycle[6]:.1f} °C in July")
    print(f"Wrote {args.output}")


if __name__ == "__main__":
    main()
