import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ps4_hf.extraction.reader import BlockReader

POSITIONS = st.integers(0, 120)


@given(st.lists(POSITIONS), st.lists(st.tuples(POSITIONS, POSITIONS)), st.sampled_from([None, 2]))
def test_parts_are_slices_however_the_blocks_fall(cuts, parts, channels):
    whole = np.random.default_rng(0).standard_normal((100, channels) if channels else 100, np.float32)
    reader = BlockReader(np.split(whole, sorted(cuts)), channels)
    for start, length in sorted(parts):
        assert np.array_equal(reader.read(start, start + length), whole[start : start + length])
