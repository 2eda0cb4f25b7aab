"""Reading a game file, in the format that its suffix names."""

from pathlib import Path

from emdcli.games.files.egta_parser import parse_egta
from emdcli.games.files.nfg_parser import parse_nfg
from emdcli.games.observations import GameObservations
from emdcli.runtime.errors import InputError, require_input

PARSERS = {".nfg": parse_nfg, ".json": parse_egta}
MAX_FILE_BYTES = 200_000_000


def read_game_file(path: Path) -> GameObservations:
    """Read a Gambit `.nfg` or an EGTA `.json` file, encoded in UTF-8.

    Raises:
        InputError: The file is unreadable, larger than `MAX_FILE_BYTES`, or not a valid game.
    """
    try:
        require_input(path.suffix.lower() in PARSERS, f"a game file's suffix must be {' or '.join(PARSERS)}")
        require_input(
            path.stat().st_size <= MAX_FILE_BYTES, f"a game file is limited to {MAX_FILE_BYTES:,} bytes"
        )
        return PARSERS[path.suffix.lower()](path.read_text("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start} is not valid UTF-8; save the file as UTF-8") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
