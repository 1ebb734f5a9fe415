from support.conversations import embed, segmentation

__all__ = ["embed", "segmentation"]
