"""Detection of profiles that a cap on values may have censored."""

from emdcli.mechanisms.auction_setting import AuctionSetting
from emdcli.runtime.arrays import Bools
from emdcli.runtime.random_streams import StreamSlice


def is_capped(setting: AuctionSetting) -> bool:
    """Whether a true value may exceed the setting's range. A file's rows never rule that out."""
    values = setting.item_values
    return values.share_above_cap > 0 or values.count_available_samples(held_out=True) is not None


def find_censored_profiles(setting: AuctionSetting, stream_slice: StreamSlice) -> Bools:
    """Return a mask (profiles,) of those with an item value at the cap, whose true value may be higher."""
    values = setting.item_values
    return (values.draw_values(stream_slice) >= values.high).reshape(stream_slice.count, -1).any(1)
