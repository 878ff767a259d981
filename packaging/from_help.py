"""Writes the man page and the bash completion from the binary's --help, so that neither can drift from it.

Usage: from_help.py BINARY MAN_TEMPLATE COMPLETION_TEMPLATE MAN_PAGE COMPLETION
"""
import re
import subprocess
import sys
from pathlib import Path

COMMAND = re.compile(r"^  ([a-z][a-z-]*(?: [a-z]+)?)  +\S", re.MULTILINE)
FLAG = re.compile(r"  (?:(?P<letter>-\w), )?(?P<name>--[\w-]+)(?: (?P<value>[^ (]+))?(?P<default> \(default .*\))?$")


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def roff(text: str) -> str:
    escaped = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    return r"\&" + re.sub(r",(?=\S)", r",\\:", escaped)  # a long list may break after a comma


def man_section(command: str, help_text: str) -> str:
    usage, *lines = help_text.splitlines()
    out = [f".SH {command.upper()}", rf"\fB{roff(usage.removeprefix('Usage: '))}\fR"]
    in_flag = False
    for line in lines:
        if flag := FLAG.match(line):
            names = ", ".join(filter(None, flag.group("letter", "name")))
            value = rf" \fI{roff(flag['value'])}\fR" if flag["value"] else ""
            out += [".TP", rf"\fB{roff(names)}\fR{value}{roff(flag['default'] or '')}"]
            in_flag = True
        elif not line:
            out.append(".PP")
            in_flag = False
        elif re.fullmatch(r"[A-Z][\w ]{0,40}:", line):
            out[-1:] = [*(each for each in out[-1:] if each != ".PP"), f".SS {line[:-1]}"]
        elif line.startswith(" ") and not in_flag:
            out += [".nf", roff(line), ".fi"]
        else:
            out.append(roff(line.strip()))
    return "\n".join(out)


def completion_case(command: str, help_text: str) -> str:
    flags = [flag for line in help_text.splitlines() if (flag := FLAG.match(line))]

    def words(wanted: list[re.Match[str]]) -> str:
        return " ".join(word for flag in wanted for word in flag.group("name", "letter") if word)

    files = [flag for flag in flags if flag["value"] == "FILE"]
    takes_files = bool(re.search("FILE|LOG", help_text.splitlines()[0]))
    return (f"  '{command}')\n    flags='{words(flags)}'\n"
            f"    with_value='{words([flag for flag in flags if flag['value']])}'\n"
            f"    with_file='{words(files)}' takes_files={str(takes_files).lower()}\n    ;;")


def main(binary: str, man_template: str, completion_template: str, man_page: str, completion: str) -> None:
    binary = str(Path(binary).resolve())
    commands = COMMAND.findall(output_of(binary, "--help"))
    helps = {name: output_of(binary, *name.split(), "--help-all") for name in commands}
    if not helps:
        sys.exit(f"{binary} --help lists no command")
    fields = {
        "VERSION": output_of(binary, "version").split()[1],
        "COMMANDS": " ".join(f"'{name}'" for name in helps),
        "SYNOPSIS": "\n.br\n".join(roff(text.splitlines()[0].removeprefix("Usage: ")) for text in helps.values()),
        "SECTIONS": "\n".join(man_section(*item) for item in helps.items()),
        "CASES": "\n".join(completion_case(*item) for item in helps.items()),
    }
    for template, target in (man_template, man_page), (completion_template, completion):
        text = re.sub(r"@([A-Z]+)@", lambda field: fields[field[1]], Path(template).read_text("utf-8"))
        Path(target).write_text(text, "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
