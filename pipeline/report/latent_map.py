"""The points of the latent map, each with the example that the page shows on hovering."""

import base64
import io
import math
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from vae_tf.schema import Table, cells

from ..run import Run

THUMBNAIL_SIDE, MOST_COLUMNS, LONGEST_CELL = 64, 30, 80


def latent_map(run: Run) -> dict[str, Any] | None:
    dataset, points = run.dataset, np.load(run.stage_folder("evaluate") / "latent_map.npy")
    if not (count := min(len(points), run.config.report.examples)):
        return None
    batch = dataset.head("test", len(points))
    shown: dict[str, Any] = {
        "points": points[:count].astype(float).round(4).tolist(),
        "labelName": dataset.label_name,
        "labels": None if batch.labels is None else batch.labels[:count].tolist(),
    }
    fields = [(batch.ids.name, batch.ids[:count])]
    if batch.labels is not None:
        fields.append((dataset.label_name, batch.labels[:count]))
    if isinstance(batch.examples, pd.DataFrame):
        assert isinstance(dataset.schema, Table)
        for column in dataset.schema.modelled[:MOST_COLUMNS]:
            fields.append((column.name, cells.spell(batch.examples[column.name][:count], column)))
    else:
        shown["sheet"] = _sheet(batch.examples[:count])
    shown["fields"] = [[name, [str(cell)[:LONGEST_CELL] for cell in each]] for name, each in fields]
    return shown


def _sheet(images: np.ndarray) -> dict[str, Any]:
    """All thumbnails in one file, which is far smaller than a file for each."""
    tiles = [Image.fromarray(image[..., 0] if image.shape[2] == 1 else image) for image in images]
    for tile in tiles:
        tile.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    (width, height), across = tiles[0].size, math.ceil(math.sqrt(len(tiles)))
    sheet = Image.new(tiles[0].mode, (across * width, math.ceil(len(tiles) / across) * height))
    for index, tile in enumerate(tiles):
        sheet.paste(tile, (index % across * width, index // across * height))
    kind, file = "png" if max(width, height) <= 32 else "jpeg", io.BytesIO()
    sheet.save(file, kind, quality=85)
    source = f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
    return {"source": source, "width": width, "height": height, "across": across}
