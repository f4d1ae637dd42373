"""The weights that training starts from."""

import logging
from dataclasses import replace

import numpy as np
import torch
from scipy.cluster.vq import kmeans2
from torch import Tensor, nn
from torch.nn import functional as F

from sparse4d_ros.checkpoints import authors
from sparse4d_ros.errors import InputError
from sparse4d_ros.network.anchors import BLANK_ANCHOR, POSITION
from sparse4d_ros.network.backbones import BasicBlock, RowEmbedding
from sparse4d_ros.network.decoder import DecoderLayer
from sparse4d_ros.network.model import Sparse4D
from sparse4d_ros.network.spec import ModelSpec
from sparse4d_ros.network.timm_backbone import TimmBackbone, create_features, import_timm
from sparse4d_ros.training.sources import Source
from sparse4d_ros.training.targets import make_targets

CLASS_BIAS = -4.6  # a probability of 0.01
CLASS_OUTPUT = 6  # the index of the classifier's last Linear
CENTRES_PER_ANCHOR = 10
MOST_FRAMES_SEARCHED = 2000

log = logging.getLogger(__name__)


def first_network(
    spec: ModelSpec, dropout: float, source: Source, trained: Sparse4D | None, imagenet: bool
) -> Sparse4D:
    for one in (spec, trained.spec) if trained else (spec,):
        if one.decoder.version != 3:
            raise InputError(f"only v3 can be trained, and {one.name} is v{one.decoder.version}")
    centres = box_centres(
        source, spec, 1 if trained else CENTRES_PER_ANCHOR * spec.decoder.instances
    )
    if trained:
        return fine_tuned_network(spec, trained, dropout)
    network = fresh_network(spec, dropout)
    place_anchors(network, centres)
    if imagenet and spec.backbone.pretrained:
        load_imagenet_backbone(network)
    return network


def fresh_network(spec: ModelSpec, dropout: float, exchange_sin_cos: bool = False) -> Sparse4D:
    decoder = replace(spec.decoder, exchange_sin_cos=exchange_sin_cos)
    network = Sparse4D(replace(spec, decoder=decoder, weights=None, terms=""), dropout)
    for module in network.decoder.layers.modules():
        if isinstance(module, nn.Linear):
            nn.init.xavier_uniform_(module.weight)
    for layer in network.decoder.layers:
        assert isinstance(layer, DecoderLayer)
        nn.init.zeros_(layer.aggregation.weights.weight)
        nn.init.zeros_(layer.aggregation.weights.bias)
        nn.init.constant_(layer.classifier.get_parameter(f"{CLASS_OUTPUT}.bias"), CLASS_BIAS)
    return network


def box_centres(source: Source, spec: ModelSpec, wanted: int) -> Tensor:
    """Centres from frames drawn at random. It is an error if there are none to learn from."""
    rng = np.random.default_rng(0)
    found: list[Tensor] = []
    while sum(map(len, found)) < wanted and len(found) < MOST_FRAMES_SEARCHED:
        [labelled] = source.draw(1, 0.0, rng)
        found.append(make_targets(labelled, spec).anchors[:, POSITION])
    centres = torch.cat(found)
    if not len(centres):
        raise InputError(f"{source.name}: no box is of the classes {', '.join(spec.classes)}")
    return centres


@torch.no_grad()
def place_anchors(network: Sparse4D, centres: Tensor) -> None:
    anchors, rng = network.decoder.anchors, np.random.default_rng(0)
    # Scattered a little, so that a small data set still has a point for every anchor.
    points = rng.choice(centres.numpy(), max(len(centres), 4 * len(anchors)))
    points = points + rng.normal(0, (0.5, 0.5, 0.05), points.shape)
    anchors[:] = torch.tensor(BLANK_ANCHOR)
    means, _ = kmeans2(points, points[: len(anchors)], minit="matrix")
    anchors[:, POSITION] = torch.from_numpy(means)


def load_imagenet_backbone(network: Sparse4D) -> None:
    timm = import_timm(network.spec)
    name, backbone = network.spec.backbone.pretrained, network.encoder.backbone
    try:
        if isinstance(backbone, TimmBackbone):
            backbone.model = create_features(network.spec, pretrained=True)
            return
        tensors = timm.create_model(name, pretrained=True, num_classes=0).state_dict()
        theirs = {f"img_backbone.{key}": tensor for key, tensor in tensors.items()}
        ours = authors.rename(theirs, network.spec)
        backbone.load_state_dict({k.removeprefix("encoder.backbone."): t for k, t in ours.items()})
    except Exception as error:  # timm passes on whatever its hub's client raises
        raise InputError(
            f"cannot use the ImageNet weights {name}: {error}. Pass --from-scratch to go without"
        ) from None


@torch.no_grad()
def fine_tuned_network(spec: ModelSpec, trained: Sparse4D, dropout: float) -> Sparse4D:
    """`spec`'s network with `trained`'s weights. A class that both have keeps its weights."""
    network = fresh_network(spec, dropout, trained.spec.decoder.exchange_sin_cos)
    network.spec = replace(network.spec, terms=trained.spec.terms)
    old_classes, old = trained.spec.classes, _grown(trained, network)
    shared = [name for name in spec.classes if name in old_classes]
    afresh = []
    for name, tensor in network.state_dict().items():
        if name not in old or tensor.shape[1:] != old[name].shape[1:]:
            afresh.append(name)
        elif f".classifier.{CLASS_OUTPUT}." in name:
            for kept in shared:
                tensor[spec.classes.index(kept)] = old[name][old_classes.index(kept)]
        elif tensor.shape == old[name].shape:
            tensor.copy_(old[name])
        else:
            raise InputError(
                f"the checkpoint does not fit model {spec.name}: {name} differs in size"
            )
    if afresh:
        log.warning("%d tensors are new, and start untrained, such as %s", len(afresh), afresh[0])
    return network


def _grown(trained: Sparse4D, larger: Sparse4D) -> dict[str, Tensor]:
    """`trained`'s tensors, with a good start for the rows, blocks and layers that `larger` adds."""
    tensors, last_layer = trained.state_dict(), trained.decoder.layers[-1]
    for name, module in larger.named_modules():
        if isinstance(module, RowEmbedding) and (rows := tensors.get(f"{name}.rows")) is not None:
            size = module.rows.shape[1:]
            tensors[f"{name}.rows"] = F.interpolate(rows[None], size, mode="bilinear")[0]
        elif isinstance(module, BasicBlock) and f"{name}.first.conv.weight" not in tensors:
            nn.init.zeros_(module.second.get_parameter("norm.weight"))  # it passes its input on
            tensors |= module.state_dict(prefix=f"{name}.")
        elif isinstance(module, DecoderLayer) and f"{name}.norm.weight" not in tensors:
            tensors |= last_layer.state_dict(prefix=f"{name}.")
    return tensors
