import io
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npufleet_agent import protocol

seeded = settings(derandomize=True, database=None, deadline=None)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)
frames = st.tuples(st.dictionaries(st.text(), values, max_size=4), st.binary())


@seeded
@given(st.lists(frames, max_size=4), st.integers(1, 40))
def test_frames_survive_however_the_bytes_are_cut(sent, piece):
    stream = io.BytesIO(b"".join(protocol.encode(*frame) for frame in sent))
    assert [protocol.read_frame(lambda limit: stream.read(min(limit, piece))) for _ in sent] == sent
    assert stream.read() == b""


@seeded
@given(frames, st.data())
def test_a_frame_cut_short_is_the_end_of_input(frame, data):
    whole = protocol.encode(*frame)
    with pytest.raises(EOFError):
        protocol.read_frame(io.BytesIO(whole[: data.draw(st.integers(0, len(whole) - 1))]).read)


@seeded
@given(st.binary(max_size=30))
def test_any_text_is_an_object_or_a_protocol_error(text):
    try:
        message, _ = protocol.read_frame(io.BytesIO(struct.pack(">II", len(text), 0) + text).read)
    except protocol.ProtocolError:
        return
    assert isinstance(message, dict)


@pytest.mark.parametrize("lengths", [(2**32 - 1, 0), (2, 2**32 - 1)])
def test_a_huge_length_is_refused_before_anything_is_read(lengths):
    with pytest.raises(protocol.ProtocolError, match="claims"):
        protocol.read_frame(io.BytesIO(struct.pack(">II", *lengths)).read)
