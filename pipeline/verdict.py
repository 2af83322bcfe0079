"""What went wrong in a run, in plain words, and what to change."""

from .config import Config

# Below this many nats, or with a single unit left, the latents carry next to nothing.
COLLAPSED_KL = 0.5


def verdict(
    config: Config, figures: dict[str, float], history: list[dict[str, float]]
) -> list[str]:
    """One sentence for each finding; none for a healthy run."""
    findings = []
    active, size = int(figures["active_units"]), config.model.latent_size
    if figures["test_kl"] < COLLAPSED_KL or active == 0 or (active == 1 and size >= 4):
        is_reweighted = config.model.beta > 1
        advice = "Lower model.beta" if is_reweighted else "Train longer, raise model.kl_steps"
        findings.append(
            f"Posterior collapse: {active} of {size} latents are active and the KL is "
            f"{figures['test_kl']:.2f} nats, so the model barely uses z. {advice} or set "
            "model.free_bits=0.5. If the values are independent, there is nothing to learn."
        )
    losses = [entry["validation_loss"] for entry in history]
    gained, last = losses[0] - min(losses), history[-1]
    if figures["kept_step"] < 0.75 * last["step"] and losses[-1] - min(losses) > 0.05 * gained:
        findings.append(
            f"Overfitting: validation was best at step {figures['kept_step']:.0f} of "
            f"{last['step']:.0f}, and those weights were kept. For a better model add data, lower "
            "model.width, or train for fewer steps."
        )
    elif (
        figures["epochs"] < 3
        or min(losses[: len(losses) * 3 // 4 or 1]) - losses[-1] > 0.1 * gained
    ):
        findings.append(
            "Stopped early: validation was still improving. "
            "Give it more --time, --epochs or --steps."
        )
    closest = (
        figures.get("synthetic_closest_distance", 1),
        figures.get("held_out_closest_distance", 0),
    )
    copied = figures.get("synthetic_copies", 0) - figures.get("held_out_copies", 0)
    if copied > 0.05 or closest[0] < 0.6 * closest[1]:
        findings.append(
            "Memorising: synthetic rows lie closer to the training rows than unseen real rows do. "
            "Train for fewer steps before sharing them."
        )
    return findings
