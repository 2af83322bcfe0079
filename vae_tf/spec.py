"""The typed description of a model, and the pairings of parts that are refused."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from vae_tf.settings import Settings

PosteriorName = Literal[
    "gaussian",
    "laplace",
    "student_t",
    "logistic",
    "uniform",
    "triangular",
    "elliptical",
    "elliptical_t",
    "flow",
]
PriorName = Literal["standard", "laplace", "logistic", "mixture", "vamp", "flow"]
LikelihoodName = Literal[
    "auto", "bernoulli", "continuous_bernoulli", "gaussian", "discretised_logistic", "mixed"
]
BOUNDED = ("uniform", "triangular")


class ModelSpec(Settings):
    """Each field is described in docs/settings.md."""

    latent_size: PositiveInt = 32
    levels: PositiveInt = 1

    network: Literal["dense", "conv"] = "dense"
    width: PositiveInt = 256
    depth: int = Field(default=3, ge=0)
    decoder_depth: int | None = Field(default=None, ge=0)
    finest_grid: PositiveInt = 28
    activation: Literal["silu", "relu", "tanh"] = "silu"
    residual: bool = True

    posterior: PosteriorName = "gaussian"
    degrees_of_freedom: float = Field(default=10.0, gt=2)
    prior: PriorName = "standard"
    components: PositiveInt = 200
    flow_steps: int = Field(default=4, ge=2)

    likelihood: LikelihoodName = "auto"
    likelihood_scale: PositiveFloat | Literal["shared", "decoded"] = "shared"
    bins: int = Field(default=32, ge=2, le=256)
    free_bins: bool = True

    objective: Literal["elbo", "iwae", "tcvae", "mmd"] = "elbo"
    samples: PositiveInt = 1
    kl: Literal["auto", "analytic", "monte_carlo"] = "auto"
    gradient: Literal["auto", "path", "total"] = "auto"
    beta: NonNegativeFloat = 1.0
    free_bits: NonNegativeFloat = 0.0
    mmd_weight: NonNegativeFloat = 1000.0
    kl_schedule: Literal["constant", "warmup", "cyclical", "capacity"] = "warmup"
    kl_steps: PositiveInt = 200
    capacity: NonNegativeFloat = 25.0

    @property
    def decoder_layers(self) -> int:
        return self.depth if self.decoder_depth is None else self.decoder_depth

    @property
    def posterior_factorises(self) -> bool:
        return self.levels == 1 and self.posterior not in ("elliptical", "elliptical_t", "flow")

    @property
    def prior_factorises(self) -> bool:
        return self.levels == 1 and self.prior in ("standard", "laplace", "logistic")

    @property
    def has_analytic_kl(self) -> bool:
        if self.levels > 1:
            return False
        if self.prior == "laplace":
            return self.posterior in ("gaussian", "laplace")
        return self.prior == "standard" and self.posterior != "flow"

    @property
    def uses_analytic_kl(self) -> bool:
        if self.kl == "auto":
            return self.has_analytic_kl and self.objective != "iwae" and self.gradient != "path"
        return self.kl == "analytic"

    @property
    def uses_path_gradient(self) -> bool:
        """Whether log q's score term is dropped, which needs it to have zero mean."""
        if self.gradient == "auto":
            return not self.uses_analytic_kl and self.posterior not in BOUNDED
        return self.gradient == "path"

    @model_validator(mode="before")
    @classmethod
    def _read_prior(cls, fields: dict) -> dict:
        prior = fields.get("prior")
        if prior in BOUNDED:
            raise ValueError(
                f"prior={prior} has bounded support, which makes the KL infinite; "
                "use standard, laplace, logistic, mixture, vamp or flow"
            )
        return {**fields, "prior": "standard"} if prior == "gaussian" else fields

    @model_validator(mode="after")
    def _refuse_wrong_pairings(self) -> Self:
        parts = f"posterior={self.posterior}, prior={self.prior}, levels={self.levels}"
        is_iwae = self.objective == "iwae"
        refusals = [
            (
                is_iwae and self.kl == "analytic",
                "objective=iwae cannot use kl=analytic: the densities sit inside the logarithm",
            ),
            (
                is_iwae and (self.free_bits > 0 or self.kl_schedule == "capacity"),
                "objective=iwae has no separate KL term for free_bits or kl_schedule=capacity",
            ),
            (
                self.kl == "analytic" and not self.has_analytic_kl,
                f"kl=analytic has no closed form for {parts}; use kl=monte_carlo",
            ),
            (
                self.kl == "analytic" and self.gradient == "path",
                "gradient=path applies to a sampled KL, not to kl=analytic",
            ),
            (
                self.gradient == "path" and self.posterior in BOUNDED,
                f"gradient=path is unsound for posterior={self.posterior}, whose support moves "
                "with its parameters; use gradient=total",
            ),
            (
                self.objective == "tcvae" and not self.posterior_factorises,
                f"objective=tcvae needs a posterior that factorises, which {parts} does not",
            ),
            (
                self.objective == "tcvae" and self.posterior in BOUNDED,
                f"objective=tcvae cannot use posterior={self.posterior}: the estimate of total "
                "correlation has no usable gradient under bounded support",
            ),
            (
                self.latent_size < 2 and "flow" in (self.posterior, self.prior),
                "a flow needs latent_size of 2 or more",
            ),
            (self.latent_size < self.levels, "latent_size must be at least levels"),
        ]
        for is_wrong, reason in refusals:
            if is_wrong:
                raise ValueError(reason)
        return self
