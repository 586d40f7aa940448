"""The assembler that Triton 3.6 and 3.7 ship has faults on Hopper, which show as a uniform register that is read
before anything has written it."""

import re


def read_before_written(instructions):
    """The instructions that read a uniform register which no earlier one has written."""
    written, faulty = set(), []
    for instruction in instructions:
        opcode, _, rest = instruction.partition(" ")
        operands = [each for each in rest.split(", ") if not re.fullmatch(r"!?U?P[\dT]", each)]
        result = None if "SETP" in opcode or not operands else re.fullmatch(r"UR(\d+)", operands[0])
        if not _read(operands[bool(result) :]) <= written:
            faulty.append(instruction)
        if result:
            count = 4 if ".128" in opcode else 2 if re.search(r"\.(64|WIDE)\b", opcode) else 1
            written |= set(range(int(result[1]), int(result[1]) + count))
    return faulty


def _read(operands):
    registers = set()
    for place, operand in enumerate(operands):
        for kind, number in re.findall(r"(g?desc\[)?UR(\d+)", operand):
            # A product's descriptor has a pair for each factor that is not in registers.
            offsets = {"": [0], "desc[": [0, 1], "gdesc[": [0, 1, 2, 3] if place == 1 else [2, 3]}[kind]
            registers |= {int(number) + offset for offset in offsets}
    return registers
