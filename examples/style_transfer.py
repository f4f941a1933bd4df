"""Paints a photograph in the style of another image, after Gatys, Ecker and Bethge (2015).

python style_transfer.py vgg19.prototxt vgg19.caffemodel photo.jpg painting.jpg -o out.png
"""

import argparse

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageOps

import netc

CONTENT_LAYER = "relu4_2"
STYLE_LAYERS = ("relu1_1", "relu2_1", "relu3_1", "relu4_1", "relu5_1")
MEAN = torch.tensor([103.939, 116.779, 123.68])  # VGG takes BGR from 0 to 255, less this


def read_image(path, size):
    image = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    pixels = torch.from_numpy(np.array(ImageOps.contain(image, (size, size))))
    return (pixels.flip(2) - MEAN).permute(2, 0, 1)[None].contiguous()


def write_image(x, path):
    pixels = (x[0].detach().cpu().permute(1, 2, 0) + MEAN).flip(2)
    Image.fromarray(pixels.round().clamp(0, 255).byte().numpy()).save(path)


def describe(net, x):
    """The activations of the content layer, and the Gram matrix of each style layer."""
    content, grams = None, []
    for layer in net:
        x = layer(x)
        if layer.name == CONTENT_LAYER:
            content = x
        if layer.name in STYLE_LAYERS:
            rows = x[0].flatten(1)
            grams.append(rows @ rows.T / rows.numel())
    return content, grams


def main(args):
    net = netc.load(args.prototxt, args.caffemodel, backend=args.backend).requires_grad_(False)
    names = [layer.name for layer in net]
    net = net[: max(map(names.index, (CONTENT_LAYER, *STYLE_LAYERS))) + 1]
    device = next(net.parameters()).device

    image = read_image(args.content, args.size).to(device)
    content, _ = describe(net, image)
    _, style = describe(net, read_image(args.style, args.size).to(device))
    optimizer = torch.optim.LBFGS([image.requires_grad_()], max_iter=args.steps)

    def closure():
        optimizer.zero_grad()
        features, grams = describe(net, image)
        loss = F.mse_loss(features, content)
        loss = loss + args.style_weight * sum(map(F.mse_loss, grams, style))
        loss.backward()
        print(f"loss {loss.item():.6g}")
        return loss

    optimizer.step(closure)
    write_image(image, args.output)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("prototxt", "caffemodel", "content", "style"):
        parser.add_argument(name)
    parser.add_argument("-o", "--output", default="out.png")
    parser.add_argument("--size", type=int, default=512, help="of the longer side")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--style-weight", type=float, default=20)
    parser.add_argument("--backend", default="cudnn" if torch.cuda.is_available() else "nn")
    main(parser.parse_args())
