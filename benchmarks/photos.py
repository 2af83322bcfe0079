"""Fruit photos at 224 x 224: reconstruction after three peer-minutes, and memory at batch 64."""

from .harness import data, peer_minute, print_table, run_command, train

SIZE = {"data.image_size": 224}


def main() -> None:
    run = train(data("images/fruit"), time=3 * peer_minute(), settings=SIZE)
    ours, mean = run.metrics["test_psnr"], run.metrics["mean_image_psnr"]
    figures = (f"{figure:.1f}" for figure in (ours, mean, ours - mean))
    row = (f"{run.result('train')['seconds']:.0f}", f"{run.metrics['epochs']:.0f}", *figures)
    print_table(("seconds", "epochs", "PSNR of unseen photos", "of the mean image", "gain"), [row])


def memory() -> None:
    options = ("--set", "data.image_size=224", "--set", "train.batch_size=64", "--steps", 12)
    done = run_command("train", data("images/fruit"), *options)
    print_table(("batch", "peak memory of `train`"), [(64, f"{done.gigabytes:.2f} GB")])
