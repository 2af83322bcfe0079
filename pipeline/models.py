"""From what a command calls MODEL to an export's folder."""

from pathlib import Path

from vae_tf.errors import InputError
from vae_tf.serving.manifest import newest_version

from .run import find_run


def find_export(store: Path, reference: str) -> Path:
    """The folder that holds `saved_model.pb`.

    `reference` is such a folder, a folder of numbered versions, a registered model, or a run.
    """
    if reference.startswith("models:/"):
        from .tracking.registry import export_at

        return export_at(store, reference)
    folder = Path(reference).expanduser()
    if any((export := newest_version(folder)).glob("saved_model.pb")):
        return export
    try:
        run = find_run(store, reference)
    except InputError:
        if len(folder.parts) > 1 or (reference and folder.exists()):
            raise InputError(
                f"{reference} is no export: give the folder that holds saved_model.pb, or a run"
            ) from None
        raise
    return run.export
