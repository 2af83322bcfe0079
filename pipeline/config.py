"""A run's settings: preset, then file, then dotted overrides. docs/settings.md describes each."""

import difflib
import json
import tomllib
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from vae_tf.errors import InputError
from vae_tf.settings import Settings
from vae_tf.spec import ModelSpec

from .data_config import DataConfig

LENGTH_KEYS = ("time", "epochs", "steps")


class ModelConfig(ModelSpec):
    conditional: bool = False
    encoder: str | None = None
    decoder: str | None = None


class TrainConfig(Settings):
    time: PositiveFloat | None = None
    epochs: PositiveInt | None = None
    steps: PositiveInt | None = None
    land_at: PositiveInt | None = None
    stop_at: PositiveInt | None = None
    batch_size: PositiveInt = 128
    optimizer: Literal["adamw", "adam", "adagrad", "sgd"] = "adamw"
    learning_rate: PositiveFloat = 3e-3
    warmup_steps: int = Field(default=50, ge=0)
    decay_share: float = Field(default=0.7, ge=0, le=1)
    weight_decay: NonNegativeFloat = 0.05
    shift: int = Field(default=0, ge=0, le=16)
    clip_norm: NonNegativeFloat = 100.0
    loss_momentum: float = Field(default=0.9, ge=0, lt=1)
    validate_every: PositiveInt = 100
    keep: Literal["best", "last"] = "best"
    window_megabytes: PositiveFloat = 64.0
    checkpoint_seconds: NonNegativeFloat = 30.0
    init_from: str | None = None
    mixed_precision: bool = False

    @model_validator(mode="after")
    def _leaves_a_plateau(self) -> Self:
        if self.time and not self.steps and self.decay_share > 0.9:
            raise ValueError(
                "--time measures the pace before the rate falls, so it needs decay_share of at "
                "most 0.9; lower that, or give --steps"
            )
        if self.time and not self.steps and self.land_at:
            raise ValueError("--time sets land_at by itself; leave that out, or give --steps")
        return self


class EvaluateConfig(Settings):
    samples: PositiveInt | None = None


class ScoreConfig(Settings):
    false_alarm_rate: float = Field(default=0.01, gt=0, lt=1)


class ReportConfig(Settings):
    examples: int = Field(default=1500, ge=0)


class PromoteConfig(Settings):
    name: str = Field(default="vae-tf", pattern=r"^\w[\w.-]*$", max_length=200)
    at_most: dict[str, float] = Field(default_factory=dict)
    at_least: dict[str, float] = Field(default_factory=dict)
    tolerance: NonNegativeFloat = 0.0


class Config(Settings):
    name: str | None = None
    seed: int = Field(default=0, ge=0, lt=2**31)
    data: DataConfig = Field(default_factory=DataConfig)
    model: ModelConfig = Field(default_factory=ModelConfig)
    train: TrainConfig = Field(default_factory=TrainConfig)
    evaluate: EvaluateConfig = Field(default_factory=EvaluateConfig)
    score: ScoreConfig = Field(default_factory=ScoreConfig)
    report: ReportConfig = Field(default_factory=ReportConfig)
    promote: PromoteConfig = Field(default_factory=PromoteConfig)

    def given(self) -> dict[str, Any]:
        """Only what was set, so that the rest can still be chosen from the data."""
        return self.model_dump(mode="json", exclude_unset=True)

    def changed(self, overrides: Mapping[str, Any]) -> "Config":
        return validate(_overlay(self.given(), nest(overrides)))


def load(
    preset: str | None = None, file: Path | None = None, overrides: Mapping[str, Any] | None = None
) -> Config:
    settings: dict[str, Any] = {}
    for layer in (_read_preset(preset), _read_file(file), nest(overrides or {})):
        settings = _overlay(settings, layer)
    return validate(settings)


def _overlay(settings: dict[str, Any], layer: dict[str, Any]) -> dict[str, Any]:
    train = layer.get("train")
    if isinstance(train, dict) and train.keys() & LENGTH_KEYS:
        # A later length replaces an earlier one, whatever its unit.
        settings = merge(settings, {"train": dict.fromkeys((*LENGTH_KEYS, "land_at", "stop_at"))})
    return merge(settings, layer)


def validate(settings: dict[str, Any]) -> Config:
    try:
        return Config.model_validate(settings)
    except ValidationError as error:
        raise InputError(_explain(error.errors()[0])) from None


def merge(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in over.items():
        both_sections = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge(base[key], value) if both_sections else value
    return merged


def nest(dotted: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in dotted.items():
        # At most three parts, as a column's name in data.kinds may itself hold a dot.
        for part in reversed(key.split(".", 2)):
            value = {part: value}
        nested = merge(nested, value)
    return nested


def flatten(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted keys, without the settings that are empty."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{inner}": each for inner, each in value.items()}
        else:
            flat[key] = value
    return {key: value for key, value in flat.items() if value not in (None, [], {})}


def parse_overrides(assignments: Sequence[str], option: str = "--set") -> dict[str, Any]:
    """`KEY=VALUE` pairs. Lists and tables are TOML; other values stay text for the key to type."""
    overrides: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"{option} {assignment}: write KEY=VALUE, like model.latent_size=16")
        is_toml = value.startswith(("[", "{")) or (len(value) > 1 and value[0] == value[-1] == '"')
        try:
            overrides[key.strip()] = tomllib.loads(f"v = {value}")["v"] if is_toml else value
        except tomllib.TOMLDecodeError:
            raise InputError(f'{option} {assignment}: write a list like [1, 2] or ["a"]') from None
    return overrides


def check_section(overrides: Mapping[str, Any], section: str, command: str) -> None:
    if others := [key for key in overrides if not key.startswith(f"{section}.")]:
        raise InputError(f"{command} can change only {section}.* settings, not {others[0]}")


def preset_names() -> list[str]:
    files = resources.files(f"{__package__}.presets").iterdir()
    return sorted(file.name.removesuffix(".toml") for file in files if file.name.endswith(".toml"))


def _read_preset(name: str | None) -> dict[str, Any]:
    if name is None:
        return {}
    if name not in preset_names():
        raise InputError(f"no preset {name!r}; the presets are {', '.join(preset_names())}")
    return tomllib.loads(
        resources.files(f"{__package__}.presets").joinpath(f"{name}.toml").read_text()
    )


def _read_file(file: Path | None) -> dict[str, Any]:
    if file is None:
        return {}
    try:
        text = file.read_text(encoding="utf-8-sig")
        settings = json.loads(text) if file.suffix.lower() == ".json" else tomllib.loads(text)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the config {file}: {error}") from None
    if not isinstance(settings, dict):
        raise InputError(f"the config {file} must hold one object, with a key for each section")
    return settings


def known_keys(section: Any = Config, prefix: str = "") -> list[str]:
    keys: list[str] = []
    for name, field in section.model_fields.items():
        is_section = isinstance(field.annotation, type) and issubclass(field.annotation, Settings)
        keys += known_keys(field.annotation, f"{name}.") if is_section else [prefix + name]
    return keys


def _explain(error: Mapping[str, Any]) -> str:
    key = ".".join(map(str, error["loc"][:2]))
    if error["type"] == "extra_forbidden":
        if isinstance(value := error["input"], dict) and value and "." not in key:
            key += f".{next(iter(value))}"
        close = difflib.get_close_matches(key, known_keys(), n=1, cutoff=0.5)
        return f"unknown setting {key}; " + (
            f"did you mean {close[0]}?" if close else "docs/settings.md lists them all"
        )
    if error["type"] == "value_error":
        return f"{key}: {error['ctx']['error']}"
    return f"{key} = {error['input']!r}: {error['msg'][0].lower()}{error['msg'][1:]}"
