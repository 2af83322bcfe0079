"""The one model class."""

import inspect
import math
from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from vae_tf import fitting, networks, objectives
from vae_tf.draw import Draw, path_log_prob, scale_gradient
from vae_tf.errors import InputError
from vae_tf.inputs import Centring, model_values
from vae_tf.likelihoods import Mixed, likelihood_for
from vae_tf.posteriors import Encoding, Posterior
from vae_tf.priors import Prior
from vae_tf.schema import Images, Schema, Vectors, parse_schema
from vae_tf.seeds import Seed, substream
from vae_tf.spec import ModelSpec

FIGURES = ("loss", "elbo", "reconstruction", "kl")
ADAPT_VALUES = 2**24


@keras.saving.register_keras_serializable("vae_tf")
class VAE(keras.Model):
    """A variational autoencoder (Kingma and Welling 2014).

    `schema` is a `Schema`, or just a shape: three numbers for images, one for vectors.
    `settings` are the fields of `ModelSpec`. With `classes`, the model is conditioned on an index
    into them, given as `y` or as the second of a pair `(x, condition)`.
    """

    def __init__(
        self,
        schema: Schema | tuple[int, ...],
        *,
        encoder: keras.Layer | None = None,
        decoder: keras.Layer | None = None,
        classes: Sequence[str] = (),
        seed: int = 0,
        name: str = "vae",
        **settings: Any,
    ) -> None:
        super().__init__(name=name, dtype="float32")
        if isinstance(schema, tuple | list):
            schema = Images(shape=schema) if len(schema) == 3 else Vectors(shape=schema)
        self.schema, self.classes, self.seed = schema, tuple(classes), seed
        self.spec = spec = ModelSpec(**settings)
        self.has_own_encoder, self.has_own_decoder = encoder is not None, decoder is not None
        if spec.network == "conv" and not isinstance(schema, Images):
            raise InputError("network=conv needs images; use network=dense")

        self.likelihood = likelihood_for(schema, spec)
        if isinstance(self.likelihood, Mixed):
            self.encoder_inputs = self.likelihood.encoder_inputs()
        else:
            self.encoder_inputs = Centring(schema, restore_mean=self.has_own_encoder)
        input_shape, feature_shape = self.encoder_inputs.shape, self.likelihood.feature_shape
        self.encoder = encoder or networks.encoder_for(input_shape, spec)
        self.decoder = decoder or networks.decoder_for(feature_shape, len(classes), spec)
        networks.check_decoder(self.decoder, spec.latent_size + len(classes), feature_shape)
        hidden_shape = self.encoder(keras.Input(input_shape)).shape[1:]
        self.posterior_part = Posterior(hidden_shape, len(classes), spec)
        self.prior_part = Prior(input_shape, spec)

        # The size of the training set; 0 until `adapt` has seen it.
        self.examples = self.add_weight((), "zeros", trainable=False, name="examples")
        self.trackers = {name: keras.metrics.Mean(name=name) for name in FIGURES[1:]}
        self.built = True

    def adapt(self, x: Any, examples: int | None = None) -> None:
        """Starts the weights from a sample of the training data. `fit` does this by itself."""
        values = model_values(x, self.schema)
        if isinstance(self.schema, Images) and np.any(np.asarray(x) < 0):
            raise InputError("pixels must not be negative; give them as 0-1 floats or as 0-255")
        self.likelihood.adapt(values)
        self.encoder_inputs.adapt(values)
        self.prior_part.adapt(self.encoder_inputs(values[: self.spec.components]))
        self.examples.assign(examples or len(values))

    def posterior(self, x: Any, condition: Any = None) -> tfp.distributions.Distribution:
        """q(z|x) for a batch of examples."""
        return self.encode(model_values(x, self.schema), condition).distribution()

    def prior(self) -> tfp.distributions.Distribution:
        """p(z)."""
        return self.prior_part.couplings.transform(self._prior_base())

    def encode(self, x: tf.Tensor, condition: Any = None, training: bool = False) -> Encoding:
        hidden = self.encoder(self.encoder_inputs(x), training=training)
        return self.posterior_part.encode(hidden, self._one_hot(condition))

    def decode(self, z: tf.Tensor, condition: Any = None, training: bool = False) -> tf.Tensor:
        """The likelihood's features for `z` shaped `[..., batch, latent]`."""
        code = tf.convert_to_tensor(z, tf.float32)
        if self.classes:
            code = tf.concat([code, self._one_hot(condition) + tf.zeros_like(code[..., :1])], -1)
        features = self.decoder(tf.reshape(code, [-1, code.shape[-1]]), training=training)
        size = math.prod(self.likelihood.feature_shape)
        features = tf.reshape(features, tf.concat([tf.shape(code)[:-1], [size]], axis=0))
        return tf.cast(features, tf.float32)

    def draw(
        self,
        x: tf.Tensor,
        k: int,
        seed: Seed,
        condition: Any = None,
        *,
        shared_noise: bool = False,
        posterior: Encoding | None = None,
        step: tf.Tensor | None = None,
    ) -> Draw:
        """k posterior samples for each row of observed model values.

        `posterior` saves encoding `x` again, or is another proposal. `step` is set in training.
        """
        training, spec = step is not None, self.spec
        posterior = posterior or self.encode(x, condition, training)
        z, log_posterior = posterior.sample(k, seed, shared_noise)

        def normalised_weights() -> tf.Tensor:
            kl_weight = spec.beta * objectives.schedule(spec, step)
            return tf.nn.softmax(objectives.tempered_log_weights(draw, kl_weight), axis=0)

        if training and spec.uses_path_gradient:
            if spec.objective == "iwae":  # doubly reparameterised (Tucker et al. 2019, eq. 7)
                z = scale_gradient(z, normalised_weights)
            log_posterior = path_log_prob(posterior, z)
        features = self.decode(z, condition, training)
        log_likelihood = tf.reduce_sum(self.likelihood.log_prob(features, x), axis=-1)
        log_likelihood += self.likelihood.log_prob_of_gaps(features, x)
        prior = self._prior_base()
        log_prior = self.prior_part.log_prob(prior, z)
        draw = Draw(z, log_likelihood, log_posterior, log_prior, features, posterior, prior)
        return draw

    def call(self, inputs: Any) -> tf.Tensor:
        """The reconstruction: the likelihood's mean at the posterior's centre."""
        x, condition = inputs if isinstance(inputs, tuple | list) else (inputs, None)
        z = self.encode(model_values(x, self.schema), condition).center()
        return tf.reshape(self.likelihood.mean(self.decode(z, condition)), [-1, *self.schema.shape])

    def figures(
        self, x: Any, condition: Any, seed: Seed, step: tf.Tensor | None = None
    ) -> dict[str, tf.Tensor]:
        """The batch's mean loss, and the unweighted ELBO with its two terms."""
        x = self.likelihood.observe(model_values(x, self.schema), substream(seed, 0))
        draw = self.draw(x, self.spec.samples, substream(seed, 1), condition, step=step)
        loss = objectives.loss(
            draw,
            self.spec,
            objectives.schedule(self.spec, step),
            self.examples.value,
            lambda: self.prior().sample(tf.shape(x)[0], seed=substream(seed, 2)),
        )
        reconstruction = tf.reduce_mean(objectives.reconstruction(draw))
        kl = tf.reduce_mean(objectives.kl_divergence(draw, self.spec))
        # A user's own layers may carry regularisers.
        loss = sum(self.encoder.losses + self.decoder.losses, loss)
        return dict(zip(FIGURES, (loss, reconstruction - kl, reconstruction, kl), strict=True))

    def learn(self, x: Any, condition: Any = None) -> dict[str, tf.Tensor]:
        """One gradient step. Its noise follows from the seed and the step's number alone."""
        step = tf.cast(self.optimizer.iterations, tf.int32)
        with tf.GradientTape() as tape:
            figures = self.figures(x, condition, tf.stack([self.seed, step]), step)
            # The optimiser sums the replicas' gradients.
            replicas = tf.distribute.get_strategy().num_replicas_in_sync
            loss = self.optimizer.scale_loss(figures["loss"] / replicas)
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        return figures

    def compile(self, optimizer: Any = "adam", jit_compile: Any = "auto", **options: Any) -> None:
        """The loss is the model's own. XLA is used wherever it is the faster path."""
        if options.get("loss") is not None:
            raise InputError("a VAE brings its own loss; choose it with objective= and likelihood=")
        if jit_compile == "auto":
            jit_compile = not options.get("run_eagerly") and self.prefers_xla
        super().compile(optimizer=optimizer, jit_compile=jit_compile, **options)
        self.optimizer.build(self.trainable_weights)
        self._grouped_steps = fitting.GroupedSteps(self, self._unpack)

    def compile_from_config(self, config: dict[str, Any]) -> None:
        """Keras restores the optimiser of a model with its own `compile` only through this."""
        self.compile(**keras.saving.deserialize_keras_object(config))

    @property
    def prefers_xla(self) -> bool:
        """On a CPU, XLA slows the convolutions of a user's own network tenfold inside a loop."""
        is_slowed = any(map(networks.has_keras_convolutions, (self.encoder, self.decoder)))
        return bool(tf.config.list_logical_devices("GPU")) or not is_slowed

    def fit(self, x: Any = None, *args: Any, **options: Any) -> keras.callbacks.History:
        if not self.examples.numpy():
            self._adapt_to(x)
        given = inspect.signature(super().fit).bind(x, *args, **options).arguments
        if not self._can_group_steps(given.get("callbacks"), given.get("steps_per_epoch")):
            return super().fit(x, *args, **options)
        one_by_one: Any = self.train_function
        self.train_function: Any = self._grouped_steps.train_function()
        try:
            return super().fit(x, *args, **options)
        finally:
            self.train_function = one_by_one

    def train_step(self, data: Any) -> dict[str, tf.Tensor]:
        x, condition = self._unpack(data)
        return self._track(self.learn(x, condition), x)

    def test_step(self, data: Any) -> dict[str, tf.Tensor]:
        x, condition = self._unpack(data)
        # The rows seen so far: fresh noise for each batch, and the same in each evaluation.
        seen = tf.cast(self.trackers["elbo"].count, tf.int32)
        return self._track(self.figures(x, condition, tf.stack([self.seed, -1 - seen])), x)

    def get_config(self) -> dict[str, Any]:
        serialize = keras.saving.serialize_keras_object
        return {
            "schema": self.schema.model_dump(mode="json"),
            "encoder": serialize(self.encoder) if self.has_own_encoder else None,
            "decoder": serialize(self.decoder) if self.has_own_decoder else None,
            "classes": list(self.classes),
            "seed": self.seed,
            "name": self.name,
            **self.spec.model_dump(mode="json"),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        networks = {
            part: keras.saving.deserialize_keras_object(config[part], custom_objects)
            for part in ("encoder", "decoder")
        }
        arguments = config | networks
        return cls(parse_schema(arguments.pop("schema")), **arguments)

    def _can_group_steps(self, callbacks: Any, steps_per_epoch: int | None) -> bool:
        """Only where nothing could tell: nobody counts the steps, or looks between them."""
        if not (self.compiled and self.jit_compile and self.prefers_xla):
            return False
        is_counted = steps_per_epoch is not None or self.steps_per_execution > 1
        is_watched = fitting.watch_batches(keras.tree.flatten(callbacks or []))
        is_shared = self._distribute_strategy is not None or tf.distribute.has_strategy()
        has_own_step = type(self).train_step is not VAE.train_step
        return not (is_counted or is_watched or is_shared or has_own_step)

    def _prior_base(self) -> tfp.distributions.Distribution:
        def encode_pseudo_inputs(inputs: tf.Tensor) -> Encoding:
            classes = np.arange(self.spec.components) % max(1, len(self.classes))
            return self.posterior_part.encode(self.encoder(inputs), self._one_hot(classes))

        return self.prior_part.base(encode_pseudo_inputs)

    def _one_hot(self, condition: Any) -> tf.Tensor | None:
        if not self.classes:
            return None
        if condition is None:
            raise InputError("this model is conditional: give each example's class index as well")
        return tf.one_hot(tf.reshape(tf.cast(condition, tf.int32), [-1]), len(self.classes))

    def _unpack(self, data: Any) -> tuple[tf.Tensor, tf.Tensor | None]:
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
        if sample_weight is not None:
            raise InputError("sample weights are not supported")
        x, condition = (x[0], x[1]) if isinstance(x, tuple | list) else (x, y)
        return x, condition if self.classes else None

    def _track(self, figures: dict[str, tf.Tensor], x: tf.Tensor) -> dict[str, tf.Tensor]:
        for tracker in self.metrics:
            tracker.update_state(figures[tracker.name], sample_weight=tf.shape(x)[0])
        return self.get_metrics_result()

    def _adapt_to(self, x: Any) -> None:
        rows = max(64, ADAPT_VALUES // math.prod(self.schema.shape))
        if isinstance(x, tf.data.Dataset):
            batches = [self._unpack(batch)[0] for batch in x.take(16)]
            self.adapt(tf.concat(batches, 0), max(16, int(x.cardinality())) * len(batches[0]))
        elif hasattr(x := x[0] if isinstance(x, tuple | list) else x, "shape"):
            self.adapt(np.asarray(x)[:: math.ceil(len(x) / rows)], len(x))
