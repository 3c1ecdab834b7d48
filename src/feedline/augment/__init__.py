"""Operations for the `augment` argument of `Decode` and `Process`, and `Mixup` for batches."""

__all__: list[str] = []
