import pytest

from opgate.model.device_errors import PIECE, find_device_error, output_in_pieces


@pytest.mark.parametrize("filler", [b"x", b"\n"])
@pytest.mark.parametrize("start", [0, PIECE - 11, PIECE - 4, PIECE, 2 * PIECE - 4])
def test_a_device_error_is_found_wherever_it_lies_in_an_output(tmp_path, filler, start):
    path = tmp_path / "log"
    path.write_bytes(filler * start + b"card fault\n" + filler * PIECE)
    with path.open("rb") as log:
        assert find_device_error(["card fault"], output_in_pieces(log.fileno())) == "card fault"
