"""The size of a full segment, where the SYNs do not give it."""

from math import gcd

import numpy as np

from searchtrace.model.arrays import Array


def usual_segment_bytes(payloads: Array, pushed: Array, agreed: int | None) -> int | None:
    """The size that these packets are cut to, if they show one."""
    sizes, counts = np.unique(payloads, return_counts=True)
    usual = [int(sizes[i]) for i in (-counts * sizes).argsort()[:3] if counts[i] > 1 and sizes[i] >= 500]
    if len(usual) > 1 and gcd(*usual[:2]) >= 500:  # Offload bursts are multiples of it.
        usual = [gcd(*usual[:2])]
    elif agreed:  # A size that is longer, or always pushed, is that of the application's writes.
        usual = [size for size in usual if size < agreed and not pushed[payloads == size].all()]
    for size in usual:
        whole = [size // n for n in range(1, size // 500 + 1) if size % n == 0 and size // n <= (agreed or 9000)]
        # With no offer to go by, what nearly fills a usual MTU is likelier than a burst's own size.
        likely = [mss for mss in whole if not agreed and (1200 <= mss <= 1460 or 8900 <= mss <= 8961)]
        if whole:
            return (likely or whole)[0]
    return None
