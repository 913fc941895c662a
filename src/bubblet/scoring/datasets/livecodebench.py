"""LiveCodeBench's code generation tasks: public and private cases, for standard streams or for a function."""

import base64
import pickletools
import zlib
from decimal import Decimal, InvalidOperation

from bubblet.judging.comparison import compare
from bubblet.model.comparison import Comparison
from bubblet.scoring.datasets.apps import call_of, checker_of
from bubblet.scoring.rows import ROW_BYTES, Row
from bubblet.scoring.tasks.cases import CaseTask

FIELDS = ("public_test_cases", "private_test_cases", "checker")
ID_FIELD = "question_id"
LARGE = True
# Its harness has no memory limit, and AtCoder's tasks allow 1 GiB.
_LIMITS = {"cpu_seconds": 6, "memory_bytes": 2 << 30, "output_bytes": 64 << 20, "total_output_bytes": 1 << 30}
_TEXT_OPCODES = ("UNICODE", "SHORT_BINUNICODE", "BINUNICODE", "BINUNICODE8")
_FRAMING_OPCODES = ("PROTO", "FRAME", "MEMOIZE", "PUT", "BINPUT", "LONG_BINPUT", "STOP")


def name_of(row: Row) -> str | None:
    return "LiveCodeBench" if row.has("public_test_cases") or row.has("private_test_cases") else None


def task_of(row: Row) -> CaseTask | None:
    unpacked = Row(row.place, {**row.fields, "private_test_cases": _private_cases(row)})
    cases = [*row.inners("public_test_cases"), *unpacked.inners("private_test_cases")]
    if not cases:
        return None
    function = row.inner("metadata").get("func_name", str, None)
    inputs, outputs = [], []
    for case in cases:
        if case.get("testtype", str) != (kind := "functional" if function else "stdin"):
            case.refuse("testtype", f"must be {kind!r}, to agree with 'func_name' in 'metadata'")
        given, wanted = case.get("input", str), case.get("output", str)
        try:
            given, wanted = call_of(given, wanted) if function else (given, wanted)
        except ValueError as error:
            case.refuse("input", f"must hold one JSON value a line, and 'output' one ({error})")
        inputs.append(given)
        outputs.append(wanted)
    return CaseTask(
        inputs=inputs,
        outputs=outputs,
        function=function,
        starter=row.get("starter_code", str, ""),
        match=_match,
        checker=checker_of(row),
        prelude=True,
        limits=_LIMITS,
    )


def _private_cases(row: Row) -> object:
    """They are JSON text, which the later files pickle, compress and write in base64.

    The pickle is only taken apart, never loaded, and must hold one string and nothing else.
    """
    packed = row.fields.get("private_test_cases")
    if not isinstance(packed, str) or packed.lstrip()[:1] in ("[", ""):
        return packed
    texts: list[object] = []
    try:
        unpacker = zlib.decompressobj()
        content = unpacker.decompress(base64.b64decode(packed), ROW_BYTES)
        if not unpacker.eof:
            raise ValueError("it is cut short, or larger than 1 GiB")
        for opcode, argument, _ in pickletools.genops(content):
            if opcode.name in _TEXT_OPCODES and not texts:
                texts.append(argument)
            elif opcode.name not in _FRAMING_OPCODES:
                raise ValueError(f"it has the opcode {opcode.name}")
        (text,) = texts
    except (ValueError, zlib.error) as error:
        row.refuse(
            "private_test_cases", f"must be JSON, or one pickled string, compressed, in base64: {error}"
        )
    return text


def _match(expected: bytes, actual: bytes) -> str | None:
    """Lines must be equal but for the space around them, or else hold exactly the same decimal numbers."""
    wanted, given = ([line.strip() for line in text.strip().split(b"\n")] for text in (expected, actual))
    for index, (want, got) in enumerate(zip(wanted, given, strict=False)):
        if want != got and _same_numbers(want, got):
            given[index] = want
    return compare(b"\n".join(wanted), b"\n".join(given), Comparison("lines"))


def _same_numbers(*lines: bytes) -> bool:
    try:
        wanted, given = ([Decimal(word) for word in line.decode().split()] for line in lines)
        return wanted == given
    except (InvalidOperation, ValueError):
        return False
