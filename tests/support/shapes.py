"""The names and shapes of well-known models."""


def resnet_50(classes=1000):
    """slim's resnet_v1_50. A test checks this against the real one."""
    shapes = {}

    def conv(scope, size, inputs, outputs):
        shapes[f"resnet_v1_50/{scope}/weights"] = (size, size, inputs, outputs)
        for leaf in ("gamma", "beta", "moving_mean", "moving_variance"):
            shapes[f"resnet_v1_50/{scope}/BatchNorm/{leaf}"] = (outputs,)

    conv("conv1", 7, 3, 64)
    depth = 64
    for block, (units, width) in enumerate([(3, 64), (4, 128), (6, 256), (3, 512)], 1):
        for unit in range(1, units + 1):
            scope = f"block{block}/unit_{unit}/bottleneck_v1"
            if unit == 1:
                conv(f"{scope}/shortcut", 1, depth, 4 * width)
            conv(f"{scope}/conv1", 1, depth, width)
            conv(f"{scope}/conv2", 3, width, width)
            conv(f"{scope}/conv3", 1, width, 4 * width)
            depth = 4 * width
    shapes["resnet_v1_50/logits/weights"] = (1, 1, depth, classes)
    shapes["resnet_v1_50/logits/biases"] = (classes,)
    return shapes


def bert(layers=24, width=1024):
    shapes = {
        "bert/embeddings/word_embeddings": (30522, width),
        "bert/embeddings/token_type_embeddings": (2, width),
        "bert/embeddings/position_embeddings": (512, width),
    }
    dense = {"bert/pooler/dense": (width, width)}
    norms = ["bert/embeddings"]
    for layer in (f"bert/encoder/layer_{number}" for number in range(layers)):
        for scope in ("self/query", "self/key", "self/value", "output/dense"):
            dense[f"{layer}/attention/{scope}"] = (width, width)
        dense[f"{layer}/intermediate/dense"] = (width, 4 * width)
        dense[f"{layer}/output/dense"] = (4 * width, width)
        norms += [f"{layer}/attention/output", f"{layer}/output"]
    for scope, shape in dense.items():
        shapes.update({f"{scope}/kernel": shape, f"{scope}/bias": shape[1:]})
    for scope in norms:
        shapes.update({f"{scope}/LayerNorm/{leaf}": (width,) for leaf in ("gamma", "beta")})
    return shapes


def many_small(count):
    return {f"net/group_{n // 100}/layer_{n % 100}/w": (8, 8) for n in range(count)}
