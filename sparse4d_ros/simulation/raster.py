"""Fills polygons into a picture, with four samples to a pixel.

A pixel's samples lie on four sub-rows, each shifted sideways by its own amount, which places both
upright and level edges to a quarter of a pixel. The picture is made in bands that fit the cache.
Inner loops use unsigned indices and 32-bit numbers, without which they are not vectorised.
"""

import numpy as np
from numpy import float32, int32, uint32, uint64

from sparse4d_ros.simulation.projection import ON_GROUND, SHADOW, SOLID, Eye, compiled, inlined
from sparse4d_ros.simulation.scenery import Weather

BAND_ROWS = 12
SAMPLE_SHIFTS = (-0.125, 0.375, -0.375, 0.125)
PROBE = 1  # the sub-row on which depth is read and pixels are counted
PROBE_STRIDE = 4  # pixels between depth readings
DEPTH_SCALE = 2.0**21  # a depth sample is inverse depth times this, above a byte for the owner
TILE = 256


@compiled
def rasterise(
    polygons: np.ndarray,
    eye: Eye,
    weather: Weather,
    tile: np.ndarray,
    noise: np.ndarray,
    noise_starts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Returns the picture, a grid of depth samples, and each owner's pixels: seen and in all."""
    width = eye.width
    picture = np.empty((eye.height - eye.top, width, 3), np.uint8)
    probes = np.zeros((-(-eye.height // PROBE_STRIDE), -(-width // PROBE_STRIDE)), int32)
    seen, whole = np.zeros(256, np.int64), np.zeros(256, np.int64)
    colours, depths = (
        np.empty((4 * BAND_ROWS, width), uint32),
        np.empty((4 * BAND_ROWS, width), int32),
    )
    owners, gains = np.empty((BAND_ROWS, width), np.uint8), np.empty(width, float32)
    spans, texels = np.empty((2, 4 * BAND_ROWS), float32), np.empty((2, width), uint32)
    tops, bottoms = polygons["top"].copy(), polygons["bottom"].copy()
    layers = polygons["layer"].copy()
    for top in range(eye.top, eye.height, BAND_ROWS):
        rows = min(BAND_ROWS, eye.height - top)
        depths[:] = 0
        owners[:] = 0
        for row in range(rows):
            _backdrop(colours[4 * row : 4 * row + 4], top + row, eye, weather, tile)
        crossing = np.flatnonzero((bottoms > top - 0.5) & (tops < top + rows - 0.5))
        for layer in (ON_GROUND, SHADOW, SOLID):
            for i in crossing:
                if layers[i] == layer:
                    whole[polygons[i].owner] += _fill(
                        polygons[i], top, rows, spans, colours, depths, owners
                    )
        for row in range(rows):
            y, probed = top + row, depths[4 * row + PROBE]
            _grain(gains, texels, probed, y, eye, tile)
            samples, static = colours[4 * row : 4 * row + 4], noise[noise_starts[y] :]
            _develop(picture[y - eye.top].reshape(-1), samples, gains, static, weather.noise)
            for x in range(width):
                if probed[x] & 255:
                    seen[probed[x] & 255] += 1
            if y % PROBE_STRIDE == 0:
                for x in range(probes.shape[1]):
                    probes[y // PROBE_STRIDE, x] = probed[x * PROBE_STRIDE]
    return picture, probes, seen, whole


@inlined
def _fill(
    polygon: np.recarray,
    top: int,
    rows: int,
    spans: np.ndarray,
    colours: np.ndarray,
    depths: np.ndarray,
    owners: np.ndarray,
) -> int:
    """Draw one polygon into a band. Returns the pixels it adds to its owner's silhouette."""
    width, first_y = colours.shape[1], top - 0.375
    first, last = _sub_rows(polygon.top, polygon.bottom, first_y, rows)
    for line in range(first, last):
        spans[0, line], spans[1, line] = width, -1
    for i in range(polygon.corners):
        j = i + 1 if i + 1 < polygon.corners else 0
        upper, lower = (i, j) if polygon.y[i] < polygon.y[j] else (j, i)
        start, stop = _sub_rows(polygon.y[upper], polygon.y[lower], first_y, rows)
        slope = (polygon.x[lower] - polygon.x[upper]) / (polygon.y[lower] - polygon.y[upper])
        for line in range(start, stop):
            edge = polygon.x[upper] + (first_y + 0.25 * line - polygon.y[upper]) * slope
            spans[0, line], spans[1, line] = min(spans[0, line], edge), max(spans[1, line], edge)

    colour, layer, owner, added = polygon.colour, polygon.layer, polygon.owner, 0
    step, nearest = float32(polygon.plane[0] * DEPTH_SCALE), float32(polygon.nearest * DEPTH_SCALE)
    for line in range(first, last):
        shift = SAMPLE_SHIFTS[line & 3]
        left = uint64(max(np.ceil(spans[0, line] - shift), 0))
        right = uint64(max(min(np.ceil(spans[1, line] - shift), width), 0))
        if layer == ON_GROUND:
            for x in range(left, right):
                colours[line, x] = colour
        elif layer == SHADOW:
            for x in range(left, right):
                colours[line, x] = max(
                    colours[line, x], uint32(colours[line, x] & 0xFFFFFF | colour)
                )
        else:
            level = polygon.plane[1] * (first_y + 0.25 * line) + polygon.plane[2]
            base = float32(level * DEPTH_SCALE + shift * step)
            for x in range(left, right):
                depth = int32(int32(min(base + step * float32(int32(x)), nearest)) << 8 | owner)
                before, behind = depths[line, x], colours[line, x]
                colours[line, x] = colour if depth > before else behind
                depths[line, x] = max(depth, before)
            if owner and line & 3 == PROBE:
                for x in range(left, right):
                    added += owners[line >> 2, x] != owner
                    owners[line >> 2, x] = owner
    return added


@inlined
def _sub_rows(upper: float, lower: float, first_y: float, rows: int) -> tuple[uint64, uint64]:
    start = min(max(np.ceil(4 * (upper - first_y)), 0), 4 * rows)
    return uint64(start), uint64(min(max(np.ceil(4 * (lower - first_y)), 0), 4 * rows))


@inlined
def _ray(eye: Eye, y: int, axis: int) -> tuple[float32, float32]:
    """One component of a row's rays: at its first pixel, and the change from pixel to pixel."""
    return float32(eye.rays[axis, 1] * y + eye.rays[axis, 2]), float32(eye.rays[axis, 0])


@inlined
def _pack(red: float32, green: float32, blue: float32) -> uint32:
    top = float32(255)
    return uint32(int32(min(red, top)) | int32(min(green, top)) << 8 | int32(min(blue, top)) << 16)


@inlined
def _levels(colour: np.ndarray) -> tuple[float32, float32, float32]:
    return float32(255 * colour[0]), float32(255 * colour[1]), float32(255 * colour[2])


@inlined
def _backdrop(samples: np.ndarray, y: int, eye: Eye, weather: Weather, tile: np.ndarray) -> None:
    """Sky and grass for one row, both fading into haze at the horizon."""
    (east0, east1), (north0, north1), (up0, up1) = _ray(eye, y, 0), _ray(eye, y, 1), _ray(eye, y, 2)
    haze, zenith, grass = _levels(weather.haze), _levels(weather.zenith), _levels(weather.grass)
    low, width = float32(eye.position[2] / weather.visibility_m), samples.shape[1]
    for x in range(width):
        at = float32(int32(x))
        east, north, up = east0 + east1 * at, north0 + north1 * at, up0 + up1 * at
        steep = abs(up) / np.sqrt(east * east + north * north + up * up)
        own = steep / (steep + (float32(0.22) if up > 0 else low))
        samples[0, x] = _pack(
            haze[0] + own * ((zenith[0] if up > 0 else grass[0]) - haze[0]),
            haze[1] + own * ((zenith[1] if up > 0 else grass[1]) - haze[1]),
            haze[2] + own * ((zenith[2] if up > 0 else grass[2]) - haze[2]),
        )
    if max(up0, up0 + up1 * width) > 0.1:
        for x in range(width):
            up = up0 + up1 * x
            if up > 0.1:
                scale = 26 / (up + 0.15)
                density = _smooth(tile, (east0 + east1 * x) * scale, (north0 + north1 * x) * scale)
                cover = min(max(0.4 * density + weather.clouds - 0.55, 0), 0.85) * min(
                    6 * up - 0.6, 1
                )
                red, green, blue = (
                    samples[0, x] & 255,
                    samples[0, x] >> 8 & 255,
                    samples[0, x] >> 16,
                )
                samples[0, x] = _pack(
                    red + cover * (246 - int32(red)),
                    green + cover * (245 - int32(green)),
                    blue + cover * (246 - int32(blue)),
                )
    for line in range(1, 4):
        for x in range(width):
            samples[line, x] = samples[0, x]


@inlined
def _smooth(tile: np.ndarray, x: float, y: float) -> float:
    column, row = int(np.floor(x)), int(np.floor(y))
    across, down = x - column, y - row
    left, right = column % TILE, (column + 1) % TILE
    upper, lower = row % TILE * TILE, (row + 1) % TILE * TILE
    above = tile[upper + left] + across * (tile[upper + right] - tile[upper + left])
    below = tile[lower + left] + across * (tile[lower + right] - tile[lower + left])
    return float(above + down * (below - above))


@inlined
def _texel(east: float32, north: float32, per_m: float32) -> uint32:
    return uint32((int32(east * per_m) & TILE - 1) * TILE + (int32(north * per_m) & TILE - 1))


@inlined
def _grain(
    gains: np.ndarray, texels: np.ndarray, depths: np.ndarray, y: int, eye: Eye, tile: np.ndarray
) -> None:
    """The ground's texture along one row, fine and coarse, each fading out before it aliases."""
    (east0, east1), (north0, north1), (up0, up1) = _ray(eye, y, 0), _ray(eye, y, 1), _ray(eye, y, 2)
    at_east, at_north, height = (
        float32(eye.position[0]),
        float32(eye.position[1]),
        float32(eye.position[2]),
    )
    if min(up0, up0 + up1 * len(gains)) > 0:
        gains.fill(1)
        return
    for x in range(len(gains)):
        at = float32(int32(x))
        depth = height / max(-up0 - up1 * at, float32(0.01))
        east, north = (
            at_east + depth * (east0 + east1 * at),
            at_north + depth * (north0 + north1 * at),
        )
        texels[0, x], texels[1, x] = (
            _texel(east, north, float32(90)),
            _texel(east, north, float32(9)),
        )
        gains[x] = float32(1000) if depths[x] else depth
    for x in range(len(gains)):
        fine = max(float32(0.045) - float32(0.0032) * gains[x], float32(0))
        coarse = max(float32(0.035) - float32(0.0007) * gains[x], float32(0))
        gains[x] = float32(1) + fine * tile[texels[0, x]] + coarse * tile[texels[1, x]]


@inlined
def _develop(
    row: np.ndarray, samples: np.ndarray, gains: np.ndarray, noise: np.ndarray, strength: float
) -> None:
    """Average each pixel's samples, then apply shadow, texture and sensor noise."""
    for x in range(len(gains)):
        a, b, c, d, mask = samples[0, x], samples[1, x], samples[2, x], samples[3, x], 0xFF00FF
        red_blue = int32((a & mask) + (b & mask) + (c & mask) + (d & mask))
        green_dark = int32((a >> 8 & mask) + (b >> 8 & mask) + (c >> 8 & mask) + (d >> 8 & mask))
        dark, gain = float32(int32(green_dark >> 16)) * float32(1 / 1020), gains[x] * float32(0.25)
        lit, blue_lit = gain - gain * dark, gain - gain * dark * float32(0.85)
        static = noise[x] * float32(strength) + float32(0.5)
        row[3 * x] = _byte(float32(int32(red_blue & 0xFFFF)) * lit + static)
        row[3 * x + 1] = _byte(float32(int32(green_dark & 0xFFFF)) * lit + static)
        row[3 * x + 2] = _byte(float32(int32(red_blue >> 16)) * blue_lit + static)


@inlined
def _byte(level: float32) -> int32:
    return int32(min(max(level, float32(0)), float32(255)))
