"""Our own detector: MobileNetV4 with one anchor-free head."""

from torch import Tensor, nn

from training.backbone import backbone_stages
from training.detector.cells import CellHead, Cells, convolution, normalised

STRIDE_PX = 8
HEAD_CHANNELS, LARGE_HEAD_CHANNELS = 48, 64
# The hidden layers whose channels cost most time for what they add to a detector of trees, and the widths
# that the `slim` network gives them. Narrower ones do as well on the training sets, but worse elsewhere.
SLIM_WIDTHS = {
    "stages.0.0": 16,
    "stages.1.5.pw_exp.conv": 192,
    "stages.2.0.pw_exp.conv": 256,
    **{f"stages.2.{block}.pw_exp.conv": 192 for block in range(1, 6)},
}


class DetectorNetwork(CellHead):
    def __init__(self, class_count: int, pretrained: bool = False, large: bool = False) -> None:
        """A `large` one has a wider head, and sees further around each cell, for wide crowns."""
        width = LARGE_HEAD_CHANNELS if large else HEAD_CHANNELS
        super().__init__(width, class_count, STRIDE_PX)
        # With its own unbounded ReLU, a few activations pass 100, which makes INT8's steps coarse.
        self.stages = backbone_stages(pretrained, nn.ReLU6)
        if large:
            self.from_32 = nn.Sequential(convolution(128, 96, 3), convolution(96, 96, 3))
            self.from_16 = nn.Sequential(convolution(96, 96, 3), convolution(96, width, 3))
        else:
            self.from_32 = convolution(128, 96)
            self.from_16 = nn.Sequential(convolution(96, 64, 3), convolution(64, width))
        self.from_8 = convolution(64, width)
        self.head = nn.Sequential(*(convolution(width, width, 3) for _ in range(3)))
        self.enlarge = nn.Upsample(scale_factor=2)
        # A checkpoint's optimiser state goes by the order of the parameters, with these last.
        for name in "reach", "logits":
            self._modules[name] = self._modules.pop(name)

    def freeze_first_layers(self) -> None:
        """Edges and colours are the same in any picture, and at full size they are the dearest to learn."""
        for layer in list(self.stages[0].children())[:-1]:
            layer.requires_grad_(False)

    def forward(self, images: Tensor) -> Cells:
        at_8 = self.stages[0](normalised(images))
        at_16 = self.stages[1](at_8)
        at_16 = at_16 + self.enlarge(self.from_32(self.stages[2](at_16)))
        return self.cells(self.head(self.from_8(at_8) + self.enlarge(self.from_16(at_16))), at_16)
