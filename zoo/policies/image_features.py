"""Numbers that a tree can use in place of pixels: coarse brightness, and where things are.

A pixel is foreground where it differs from its row's mean by more than an eighth of the frame's
range. For overlapping bands of columns we take the first and last row with foreground, and likewise
for bands of rows. Those are coordinates, so a pair test can compare two objects' positions.
"""

import numpy as np

from zoo.kernels import kernel

GRID = 8
BANDS = np.array(
    [(start, start + size) for size in (1, 2, 4, 6) for start in range(GRID - size + 1)]
)
N_PLANE_FEATURES = GRID * GRID + 4 * len(BANDS)
NOTHING = -1  # the coordinate of an empty band


def plane_feature_names() -> list[str]:
    names = [f"cell[{row},{column}]" for row in range(GRID) for column in range(GRID)]
    for start, stop in BANDS:
        band = f"{start}:{stop}/{GRID}"
        names += [f"top(columns {band})", f"bottom(columns {band})"]
        names += [f"left(rows {band})", f"right(rows {band})"]
    return names


def plane_features(planes: np.ndarray) -> np.ndarray:
    """(n, height, width) to (n, N_PLANE_FEATURES)."""
    planes = np.ascontiguousarray(planes, np.float32)
    row_edges, column_edges = (np.arange(GRID + 1) * size // GRID for size in planes.shape[1:])
    row_means = planes.mean(axis=2, dtype=float).astype(np.float32)
    contrasts = np.ptp(planes.reshape(len(planes), -1), axis=1) / 8
    features = np.empty((len(planes), N_PLANE_FEATURES), np.float32)
    _describe(planes, row_means, contrasts, row_edges, column_edges, BANDS, features)
    return features


@kernel
def _describe(
    planes: np.ndarray,
    row_means: np.ndarray,
    contrasts: np.ndarray,
    row_edges: np.ndarray,
    column_edges: np.ndarray,
    bands: np.ndarray,
    features: np.ndarray,
) -> None:
    _, height, width = planes.shape
    extents = np.empty((GRID, 4), np.int64)  # top, bottom, left and right of each eighth
    for index in range(len(planes)):
        for strip in range(GRID):
            extents[strip, 0], extents[strip, 2] = height, width
            extents[strip, 1] = extents[strip, 3] = NOTHING
        for cell in range(GRID * GRID):
            down, across = cell // GRID, cell % GRID
            rows = range(row_edges[down], row_edges[down + 1])
            columns = range(column_edges[across], column_edges[across + 1])
            total = 0.0
            for row in rows:
                for column in columns:
                    pixel = planes[index, np.uint64(row), np.uint64(column)]
                    total += pixel
                    if abs(pixel - row_means[index, np.uint64(row)]) > contrasts[index]:
                        extents[across, 0] = min(extents[across, 0], row)
                        extents[across, 1] = max(extents[across, 1], row)
                        extents[down, 2] = min(extents[down, 2], column)
                        extents[down, 3] = max(extents[down, 3], column)
            features[index, cell] = total / (len(rows) * len(columns))
        for band in range(len(bands)):
            for side in (0, 2):
                first, last = max(height, width), NOTHING
                for strip in range(bands[band, 0], bands[band, 1]):
                    first, last = (
                        min(first, extents[strip, side]),
                        max(last, extents[strip, side + 1]),
                    )
                features[index, GRID * GRID + 4 * band + side] = NOTHING if last < 0 else first
                features[index, GRID * GRID + 4 * band + side + 1] = last
