"""A PyTorch generator that can be paused: `hpsearch run experiments/own_code/torch_mlp.yaml`. Install torch first."""

import torch
from sklearn.datasets import load_digits

images, labels = load_digits(return_X_y=True)
images, labels = torch.tensor(images / 16, dtype=torch.float32), torch.tensor(labels)
TRAIN = 1300


def train(config, seed, checkpoint):
    torch.manual_seed(seed)
    width = config["width"]
    model = torch.nn.Sequential(torch.nn.Linear(64, width), torch.nn.ReLU(), torch.nn.Linear(width, 10))
    optimizer = torch.optim.AdamW(model.parameters(), config["learning_rate"], weight_decay=config["weight_decay"])
    if checkpoint.state:
        model.load_state_dict(checkpoint.state["model"])
        optimizer.load_state_dict(checkpoint.state["optimizer"])
        torch.set_rng_state(checkpoint.state["random"])

    while True:
        for batch in torch.randperm(TRAIN).split(64):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimizer.step()
        with torch.no_grad():
            accuracy = (model(images[TRAIN:]).argmax(1) == labels[TRAIN:]).float().mean()
        checkpoint.state = {
            "model": model.state_dict(),
            "optimizer": optimizer.state_dict(),
            "random": torch.get_rng_state(),
        }
        yield {"val_accuracy": accuracy}
