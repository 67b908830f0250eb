"""SPI-MCL's one-dimensional backbone."""

from torch import Tensor, nn

from railkern.ops.arguments import check_count


class ResidualBlock(nn.Module):
    """Three kernel-3 convolutions with batch norm, beside a projected shortcut."""

    def __init__(self, in_channels: int, out_channels: int, stride: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            *_normalized_conv(in_channels, out_channels, 3, stride),
            nn.ReLU(inplace=True),
            *_normalized_conv(out_channels, out_channels, 3, 1),
            nn.ReLU(inplace=True),
            *_normalized_conv(out_channels, out_channels, 3, 1),
        )
        self.shortcut = nn.Sequential(*_normalized_conv(in_channels, out_channels, 1, stride))

    def forward(self, x: Tensor, drop_branch: bool = False) -> Tensor:
        y: Tensor = self.shortcut(x) if drop_branch else self.shortcut(x) + self.branch(x)
        return y.relu()


class ResNet12(nn.Module):
    """A stem and four residual blocks of ``width`` times 1, 2, 4 and 8 filters.

    Maps ``(B, in_channels, L)`` to a feature map ``(B, 8 * width, ceil(L / 16))``.
    """

    def __init__(self, in_channels: int, width: int = 64) -> None:
        super().__init__()
        self.in_channels = check_count("in_channels", in_channels, low=1)
        self.out_channels = 8 * check_count("width", width, low=1)
        self.stem = nn.Sequential(nn.Conv1d(in_channels, width, 2, padding=1), nn.MaxPool1d(2))
        self.blocks = nn.Sequential(
            ResidualBlock(width, width, stride=1),
            ResidualBlock(width, 2 * width, stride=2),
            ResidualBlock(2 * width, 4 * width, stride=2),
        )
        self.last_block = ResidualBlock(4 * width, 8 * width, stride=2)

    def forward(self, x: Tensor, drop_last: bool = False) -> Tensor:
        """With ``drop_last``, the last block keeps only its shortcut."""
        if x.ndim != 3 or x.shape[1] != self.in_channels:
            raise ValueError(f"x must have shape (B, {self.in_channels}, L), got {tuple(x.shape)}")
        features: Tensor = self.last_block(self.blocks(self.stem(x)), drop_last)
        return features

    @staticmethod
    def features(width: int, length: int) -> int:
        """The size of one flattened feature map, for inputs of this length."""
        return 8 * width * -(-length // 16)


def _normalized_conv(inputs: int, outputs: int, kernel: int, stride: int) -> list[nn.Module]:
    conv = nn.Conv1d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)
    return [conv, nn.BatchNorm1d(outputs)]
