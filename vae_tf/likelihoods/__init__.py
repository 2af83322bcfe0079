"""p(x|z): from the decoder's features to a log probability for each pixel or column."""

from vae_tf.errors import InputError
from vae_tf.likelihoods.base import Likelihood
from vae_tf.likelihoods.pixels import Bernoulli, ContinuousBernoulli, DiscretisedLogistic, Gaussian
from vae_tf.likelihoods.table import Mixed
from vae_tf.schema import Images, Schema, Table
from vae_tf.spec import ModelSpec

__all__ = ["Likelihood", "Mixed", "default_likelihood", "likelihood_for"]

_FOR_IMAGES = {
    "bernoulli": Bernoulli,
    "continuous_bernoulli": ContinuousBernoulli,
    "gaussian": Gaussian,
    "discretised_logistic": DiscretisedLogistic,
}


def default_likelihood(schema: Schema) -> str:
    if isinstance(schema, Images):
        return "bernoulli" if schema.two_tone else "discretised_logistic"
    return "mixed" if isinstance(schema, Table) else "gaussian"


def likelihood_for(schema: Schema, spec: ModelSpec) -> Likelihood:
    name = default_likelihood(schema) if spec.likelihood == "auto" else spec.likelihood
    fitting: dict[str, type[Likelihood]]
    if isinstance(schema, Images):
        fitting = {**_FOR_IMAGES}
    elif isinstance(schema, Table):
        all_numbers = all(column.marginal for column in schema.modelled)
        fitting = {"mixed": Mixed} | ({"gaussian": Gaussian} if all_numbers else {})
    else:
        fitting = {"gaussian": Gaussian}
    if name not in fitting:
        raise InputError(
            f"likelihood={name} does not fit this data ({schema.type}); use {' or '.join(fitting)}"
        )
    return fitting[name](schema, spec, name)
