"""kukri.Layout. The algebra's laws are tested in C++; these tests are about what Python adds."""

import pickle
from xml.etree import ElementTree

import numpy as np
import pytest

from kukri import Layout, layout
from kukri.layout import Swizzle


def labels(svg):
    return [text.text for text in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


def test_every_spelling_gives_the_same_value():
    a = Layout("(4,(2,3)):(1,(4,8))")
    spellings = [Layout((4, (2, 3))), Layout((np.int64(4), (2, 3)), (1, (4, 8))), Layout(a), Layout(str(a))]
    assert {*spellings, pickle.loads(pickle.dumps(a))} == {a}
    assert a != layout.flatten(a)
    assert repr(a) == "Layout('(4,(2,3)):(1,(4,8))')"
    assert (a.shape, a.stride, a.size, a.cosize, a.rank) == ((4, (2, 3)), (1, (4, 8)), 24, 24, 2)
    assert list(a) == [Layout(4, 1), a[-1]]


def test_calls_give_offsets_and_slices():
    a = Layout("(4,(2,3)):(6,(3,1))")
    assert a(13) == a(1, 3) == a(1, (1, 1)) == a(a.coordinate(13)) == 10
    row = a(2, None)
    assert (row.offset, [row(i) for i in range(6)]) == (12, [a(2, i) for i in range(6)])


def test_the_algebra_takes_layouts_text_shapes_and_lists():
    a = Layout((128, 8))
    assert str(Layout("(4,3):(3,1)").composition("6:2")) == "(2,3):(6,1)"
    assert a.zipped_divide((16, 4)) == layout.zipped_divide(a, [Layout(16, 1), "4:1"])
    assert str(a.local_tile((16, 4), (1, None))) == "16 + (16,4,2):(1,128,512)"
    assert str(a.local_partition(Layout((16, 16)), 17, (1, 0))) == "1 + (8,8):(16,128)"


def test_a_proposed_swizzle_removes_the_conflicts():
    tile = Layout((64, 64), (64, 1))
    swizzle = tile.propose_swizzle(2, vector=8)
    assert swizzle == Swizzle(bits=3, base=3, shift=3)
    swizzled = layout.composition(swizzle, tile)
    assert swizzled(1, 0) == swizzle(64) == 72
    assert (tile.conflict_ways(2, vector=8), swizzled.conflict_ways(2, access="(32,8):(1,64)")) == (8, 1)


def test_pictures_are_well_formed():
    tile = Layout("Sw<1,0,3> o (2,2):(800,1)")
    assert {str(tile), "801"} <= set(labels(tile._repr_svg_()))
    assert Layout((128, 128))._repr_svg_() is None
    assert "T3V0" in labels(tile.draw_partition("(2,2):(1,2)")._repr_svg_())
    assert "T127V3" in labels(layout.draw_mma("SM90_64x8x16_F32F16F16_SS").svg())
    assert str(tile.draw()).endswith("1 |  800  801\n")
    assert str(tile.draw_banks(4)).endswith("1 |  0  1\n")


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: Layout("(4,3):(3,é)"), ValueError, r"\n {11}\^"),
        (lambda: Layout((4, 2**64)), ValueError, "18446744073709551616 overflows"),
        (lambda: Layout(()), ValueError, "at least one"),
        (lambda: Layout("(4,3):(1,10)").logical_divide(6), ValueError, "4 does not divide 6"),
        (lambda: Layout(8)(8), ValueError, "8 is outside extent 8"),
        (lambda: Swizzle(3, 4, 2), ValueError, "shift = 2"),
        (lambda: Layout(8)[1], IndexError, "no mode 1"),
        (lambda: Layout((4, 2.5)), TypeError, "float"),
        (lambda: Layout(8).composition(), TypeError, "takes"),
        (lambda: layout.coalesce((4, 3)), TypeError, "expected a layout"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_a_list_that_holds_itself_is_refused():
    endless = []
    endless.append(endless)
    with pytest.raises(ValueError, match="at most 16 deep"):
        Layout(8).logical_divide(endless)
