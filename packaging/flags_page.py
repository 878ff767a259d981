"""Prints docs/flags.md from the binary's --help. A test fails when the page differs.

Usage: flags_page.py BINARY > docs/flags.md
"""
import re
import sys

from from_help import COMMAND, FLAG, output_of

INTRODUCTION = """\
# Commands and flags

Flags take `--flag value` or `--flag=value`; a switch takes a value only as `--flag=false`. Durations are Go's, such as
`1m30s`. A list has commas between its names, and its flag may be repeated. `[ADDRESS]:PORT` works for IPv4 too, so
`[$(NODE_IP)]:10250` suits any cluster.

The exit code is 0, 1 for a failure or a finding, and 2 for wrong usage. `packaging/flags_page.py` makes this page from
`--help-all`; `--help` leaves out the flags that few people set.
"""


def escape(text: str) -> str:
    return re.sub(r"(?<![\w-])(--[\w=-]*\w)", r"`\1`", re.sub(r"([|*<$\[])", r"\\\1", text))


def flag_tables(text: str) -> str:
    out = []
    for line in text.splitlines():
        if flag := FLAG.match(line):
            names = " ".join(filter(None, [", ".join(filter(None, flag.group("letter", "name"))), flag["value"]]))
            default = f"`{flag['default'].removeprefix(' (default ')[:-1]}`" if flag["default"] else ""
            out.append("| `{}` | {} | |".format(names.replace("|", r"\|"), default))
        elif line.startswith(" "):
            out[-1] = f"{out[-1][:-1]}{escape(line.strip())} |"
        elif line:
            out += ["", f"| {line[:-1]} | Default | |", "|---|---|---|"]
    return "\n".join(out)


def main(binary: str) -> None:
    print(INTRODUCTION, end="")
    seen: dict[str, str] = {}
    for command in COMMAND.findall(output_of(binary, "--help")):
        text = output_of(binary, *command.split(), "--help-all")
        first_table = re.search(r"\n\n[A-Z][\w ]*:\n  -", text)
        cut = first_table.start() if first_table else len(text)
        print(f"\n## {command}\n\n```\n{text[:cut].strip()}\n```")
        if (flags := text[cut:]) in seen:
            print(f"\nIt takes the flags of `{seen[flags]}`.")
        elif flags:
            seen[flags] = command
            print(flag_tables(flags))


if __name__ == "__main__":
    main(*sys.argv[1:])
