"""Starting a run from another run's weights.

The new model keeps the old one's description of the data (scales, bins and categories), as that
is what gives the weights their meaning.
"""

import logging
from typing import Any

from vae_tf.errors import InputError
from vae_tf.schema import Images, Table, cells

from .config import Config, merge, validate
from .dataset import Dataset
from .run import Run

# The model's settings that shape the loss, and give no weight its size or meaning.
CHANGEABLE = {
    *("objective", "samples", "kl", "gradient", "beta"),
    *("free_bits", "mmd_weight", "kl_schedule", "capacity"),
}

logger = logging.getLogger(__name__)


def inherit(config: Config, parent: Run) -> Config:
    """`config`, with the parent's model and roles of columns wherever it leaves them open."""
    parent.result("train")
    old, schema = parent.config, parent.dataset.schema
    model = old.model.model_dump(exclude={"kl_steps"})
    if old.model.kl_schedule == "warmup":
        model["kl_schedule"] = "constant"
    data: dict[str, Any] = old.data.model_dump(include={"label", "id", "ignore", "kinds"})
    if isinstance(schema, Images):
        data |= {"image_size": schema.shape[:2], "channels": schema.shape[2]}
    config = validate(merge({"model": model, "data": data}, config.given()))
    for key in sorted(model.keys() - CHANGEABLE):
        if getattr(config.model, key) != model[key]:
            raise InputError(
                f"model.{key} is {model[key]!r} in run {parent.name}, and a run that starts from "
                "its weights must keep that; leave the setting out, or train without --from"
            )
    return config


def check_fit(parent: Run, dataset: Dataset) -> None:
    old, new = parent.model.schema, dataset.schema
    if (needed := _layout(old)) != (found := _layout(new)):
        differences = {
            "lacks": [part for part in needed if part not in found],
            "adds": [part for part in found if part not in needed],
        }
        said = [f"{verb} {cells.quoted(parts)}" for verb, parts in differences.items() if parts]
        raise InputError(
            f"cannot start from run {parent.name}: the new data "
            f"{' and '.join(said) or 'has its columns in another order'}. "
            "Bring it into the same form (see --ignore and data.kinds), or train without --from"
        )
    if isinstance(old, Table) and isinstance(new, Table):
        for before, now in zip(old.modelled, new.modelled, strict=True):
            unknown = [value for value in now.categories if value not in before.categories]
            if unknown and not before.marginal:
                logger.warning(
                    "Run %s does not know %s in column %r; these will count as rare values.",
                    *(parent.name, cells.quoted(unknown), now.name),
                )


def _layout(schema: Any) -> list[str]:
    if isinstance(schema, Images):
        return [f"images of {' x '.join(map(str, schema.shape))}"]
    return [f"{c.name} ({'numbers' if c.numeric else 'text'})" for c in schema.modelled]
