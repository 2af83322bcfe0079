"""The SavedModel's signatures. Every interface runs these, so each job exists once."""

import copy
import math
from collections.abc import Callable, Mapping

import tensorflow as tf

from vae_tf import imputation, synthesis
from vae_tf.donors import Donors
from vae_tf.likelihoods import Mixed
from vae_tf.model import VAE
from vae_tf.schema import Images
from vae_tf.schema.graph_pixels import decode_in_graph
from vae_tf.scoring import Scorer
from vae_tf.serving.manifest import MAX_SAMPLED_VALUES
from vae_tf.serving.raw import RawExamples, Tensors

Inputs = Mapping[str, tf.Tensor]
Specs = dict[str, tuple[list, tf.DType]]


class Signatures:
    """Without a `scorer` there are no scoring signatures."""

    def __init__(self, model: VAE, scorer: Scorer | None, donors: Donors | None = None) -> None:
        self.model, self.scorer, self.donors = model, scorer, donors
        self.raw = RawExamples(model.schema)
        self.max_samples = MAX_SAMPLED_VALUES // max(64, math.prod(model.likelihood.feature_shape))
        # Traced once each, and shared by the signatures that use them.
        x = tf.TensorSpec([None, math.prod(model.schema.shape)])
        condition, number = tf.TensorSpec([None], tf.int32), tf.TensorSpec([], tf.int32)
        self._encode = _traced(self._center_and_spread, x, condition)
        self._score = _traced(lambda *given: scorer and scorer(*given), x, condition)
        self._infer = _traced(self._belief, x, condition, number, number)

    def compiled(self) -> "Signatures":
        """The same with XLA, which pays on large inputs but which not every consumer has."""
        twin = copy.copy(self)
        twin._score = tf.function(
            lambda *given: self._score(*given), jit_compile=True, autograph=False
        )
        twin._infer = tf.function(
            lambda *given: self._infer(*given), jit_compile=True, autograph=False
        )
        return twin

    def all(self) -> dict[str, tuple[Callable[[Inputs], Tensors], Specs]]:
        """Each signature's function, and the shapes and types of its inputs."""
        schema = self.model.schema
        condition: Specs = {"condition": ([None], tf.string)} if self.model.classes else {}
        example = self.raw.specs | condition
        z: Specs = {"z": ([None, self.model.spec.latent_size], tf.float32)}
        seed: Specs = {"seed": ([], tf.int32)}
        request: Specs = {"n": ([], tf.int32)} | seed | condition
        mask: Specs = {"mask": (example["x"][0], tf.bool)} if isinstance(schema, Images) else {}
        signatures: dict[str, tuple[Callable[[Inputs], Tensors], Specs]] = {
            "encode": (self.encode, example),
            "decode": (self.decode, z | condition),
            "reconstruct": (self.reconstruct, example),
            "score": (self.score, example),
            "explain": (self.explain, example),
            "impute": (self.impute, example | mask),
            "sample": (self.sample, request),
            "log_prior": (self.log_prior, z),
        }
        if isinstance(schema, Images):
            files: Specs = {"x": ([None], tf.string)} | condition
            signatures["encode_bytes"] = (lambda given: self.encode(self._decoded(given)), files)
            signatures["score_bytes"] = (lambda given: self.score(self._decoded(given)), files)
        if isinstance(self.model.likelihood, Mixed):
            level: Specs = {"level": ([], tf.float32)}
            signatures["impute_draw"] = (self.impute_draw, example | level | seed)
            signatures["sample_given"] = (self.sample_given, example | request)
        scoring = () if self.scorer else ("score", "score_bytes", "explain")
        return {name: signature for name, signature in signatures.items() if name not in scoring}

    def encode(self, inputs: Inputs) -> Tensors:
        return dict(zip(("z", "z_scale"), self._encode(*self._example(inputs)), strict=True))

    def decode(self, inputs: Inputs) -> Tensors:
        features = self.model.decode(inputs["z"], self._condition(inputs, tf.shape(inputs["z"])[0]))
        return self.raw.to_raw(self.model.likelihood.mean(features))

    def reconstruct(self, inputs: Inputs) -> Tensors:
        return self.decode({**inputs, "z": self.encode(inputs)["z"]})

    def score(self, inputs: Inputs) -> Tensors:
        return self._score(*self._example(inputs))._asdict()

    def explain(self, inputs: Inputs) -> Tensors:
        """How far off each pixel or column is, in nats, and what was expected there."""
        assert self.scorer
        excess, expected = self.scorer.strangeness.explain(*self._example(inputs), self._infer)
        contributions = tf.reshape(excess, [-1, *self.model.schema.shape])
        return {"contributions": contributions} | _prefixed("expected", self.raw.to_raw(expected))

    def impute(self, inputs: Inputs) -> Tensors:
        x, condition = self._example(inputs)
        belief = self._infer(x, condition, 0, imputation.ROUNDS)
        return self.raw.fill(inputs, x, imputation.best_guess(self.model, belief))

    def impute_draw(self, inputs: Inputs) -> Tensors:
        """A random completion, the best guess, and each gap's central interval at `level`."""
        x, condition = self._example(inputs)
        belief = self._infer(x, condition, inputs["seed"], imputation.ROUNDS)
        level = inputs["level"]
        outputs = self.raw.fill(inputs, x, belief.completion)
        best = self.raw.fill(inputs, x, imputation.best_guess(self.model, belief))
        outputs |= _prefixed("expected", best)
        for side, share in (("lower", (1 - level) / 2), ("upper", (1 + level) / 2)):
            bound = self.model.likelihood.quantile(belief.averages, tf.fill(tf.shape(x), share))
            outputs |= _prefixed(side, self.raw.fill(inputs, x, bound))
        return outputs

    def sample(self, inputs: Inputs) -> Tensors:
        n, seed = self._request(inputs)
        return self.raw.to_raw(synthesis.sample(self.model, n, seed, self._condition(inputs, n)))

    def sample_given(self, inputs: Inputs) -> Tensors:
        """Takes one row, whose filled cells every sampled row then has."""
        n, seed = self._request(inputs)
        given, condition = self._example(inputs)
        return self.raw.to_raw(
            synthesis.sample_given(self.model, n, seed, given[:1], condition[:1])
        )

    def log_prior(self, inputs: Inputs) -> Tensors:
        return {"log_prob": self.model.prior().log_prob(inputs["z"])}

    def _belief(
        self, x: tf.Tensor, condition: tf.Tensor, seed: tf.Tensor, rounds: tf.Tensor
    ) -> imputation.Belief:
        belief = imputation.infer(self.model, x, condition, seed, rounds)
        return self.donors.revise(x, belief, seed) if self.donors else belief

    def _center_and_spread(self, x: tf.Tensor, condition: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        encoding = self.model.encode(x, condition)
        return encoding.center(), encoding.spread()

    def _example(self, inputs: Inputs) -> tuple[tf.Tensor, tf.Tensor]:
        x = self.raw.to_model(inputs)
        if "mask" in inputs:
            x = tf.where(tf.reshape(inputs["mask"], tf.shape(x)), float("nan"), x)
        return x, self._condition(inputs, tf.shape(x)[0])

    def _decoded(self, inputs: Inputs) -> Inputs:
        assert isinstance(self.model.schema, Images)
        return {**inputs, "x": decode_in_graph(inputs["x"], self.model.schema)}

    def _condition(self, inputs: Inputs, rows: tf.Tensor) -> tf.Tensor:
        """Class indices, from one label for each row or one for all."""
        if not self.model.classes:
            return tf.zeros([rows], tf.int32)
        matches = inputs["condition"][:, None] == tf.constant(self.model.classes)
        is_known = tf.reduce_all(tf.reduce_any(matches, axis=1))
        with tf.control_dependencies([tf.Assert(is_known, ["condition is no class of the model"])]):
            return tf.broadcast_to(tf.argmax(matches, axis=1, output_type=tf.int32), [rows])

    def _request(self, inputs: Inputs) -> tuple[tf.Tensor, tf.Tensor]:
        n, refusal = inputs["n"], f"n must be between 1 and {self.max_samples}"
        with tf.control_dependencies([tf.Assert((n >= 1) & (n <= self.max_samples), [refusal])]):
            return tf.identity(n), tf.stack([0, inputs["seed"]])


def _traced(function: Callable, *specs: tf.TensorSpec) -> Callable:
    return tf.function(lambda *given: function(*given), input_signature=specs, autograph=False)


def _prefixed(prefix: str, outputs: Tensors) -> Tensors:
    return {f"{prefix}__{name}": tensor for name, tensor in outputs.items()}
