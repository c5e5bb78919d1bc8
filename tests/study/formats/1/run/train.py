def run(config, checkpoint):
    loss = checkpoint.state or 1.0
    while True:
        loss = checkpoint.state = loss * (1 - config["rate"])
        yield {"loss": loss}
