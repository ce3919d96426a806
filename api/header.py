"""Reads the functions, types and constants that an API's installed C headers declare."""

import re
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

C_TYPE_WORDS = {"void", "char", "short", "int", "long", "float", "double", "signed", "unsigned", "_Bool"}


@dataclass(frozen=True)
class Declarator:
    """A parameter or a result. `template` declares it, with {} for the name."""

    name: str
    template: str

    def declare(self, name: str) -> str:
        return self.template.format(name).strip()

    @property
    def base(self) -> str:
        """The type without qualifiers and stars."""
        words = re.findall(r"\w+", self.template.split("(")[0])
        return " ".join(word for word in words if word not in ("const", "volatile", "struct", "enum", "restrict"))

    @property
    def stars(self) -> int:
        return 1 if self.is_callback else self.template.count("*")

    @property
    def is_callback(self) -> bool:
        return "(" in self.template

    @property
    def is_const(self) -> bool:
        return "const" in self.template


@dataclass(frozen=True)
class Prototype:
    name: str
    result: Declarator
    params: tuple[Declarator, ...]


@dataclass
class Header:
    prototypes: dict[str, Prototype] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)
    pointers: set[str] = field(default_factory=set)
    enumerations: dict[str, list[str]] = field(default_factory=dict)
    macros: dict[str, str] = field(default_factory=dict)

    def chain(self, name: str) -> list[str]:
        """A type's name, then each name that it stands for."""
        names = [name]
        while self.aliases.get(names[-1], name) not in names:
            names.append(self.aliases[names[-1]])
        return names


def split_outside_brackets(text: str, separator: str) -> Iterator[str]:
    depth = start = 0
    for match in re.finditer(rf"[(){{}}{separator}]", text):
        sign = match.group()
        depth += (sign in "({") - (sign in ")}")
        ends_function = sign == "}" and depth == 0 and re.match(r"[^{]*\) *{", text[start : match.end()])
        if (sign == separator and depth == 0) or ends_function:
            yield text[start : match.start()].strip()
            start = match.end()
    yield text[start:].strip()


def without_attributes(text: str) -> str:
    text = re.sub(r'"(?:[^"\\]|\\.)*"|\b__extension__\b|\bextern\b', "", text)
    inner = r"[^()]*"
    for _ in range(4):
        inner = rf"(?:[^()]|\({inner}\))*"
    return " ".join(re.sub(rf"\b(?:__attribute__|__asm__)\s*\({inner}\)", "", text).split())


def parse_parameter(text: str, index: int) -> Declarator:
    if callback := re.fullmatch(r"([^(]*\( ?\*) ?(\w*) ?(\).*)", text):
        return Declarator(callback[2] or f"argument{index}", f"{callback[1]}{{}}{callback[3]}")
    text, arrays = re.subn(r" ?\[[^]]*\]", "", text)
    named = re.fullmatch(r"(.*[ *])(\w+)", text)
    if not named or named[2] in C_TYPE_WORDS or named[1].strip() in ("const", "struct", "enum"):
        return Declarator(f"argument{index}", f"{text} {'*' * arrays}{{}}")
    return Declarator(named[2], f"{named[1]}{'*' * arrays}{{}}")


def add_typedef(header: Header, text: str) -> None:
    if callback := re.match(r"[^({]*\( ?\* ?(\w+) ?\)", text):
        header.pointers.add(callback[1])
    elif "}" in text:
        return
    elif alias := re.fullmatch(r"(.*[ *])(\w+)", text):
        target = Declarator("", alias[1])
        if target.stars:
            header.pointers.add(alias[2])
        else:
            header.aliases[alias[2]] = target.base


def add_statement(header: Header, text: str) -> None:
    if enumeration := re.fullmatch(r"(?:typedef )?enum ?(\w*) ?{(.*)} ?(\w*)", text):
        members = [member.split("=")[0].strip() for member in split_outside_brackets(enumeration[2], ",") if member]
        header.enumerations[enumeration[3] or enumeration[1]] = members
    elif text.startswith("typedef "):
        add_typedef(header, text.removeprefix("typedef "))
    elif "{" not in text and (function := re.fullmatch(r"([\w *]*[ *])(\w+) ?\((.*)\)", text)):
        words = [word for word in split_outside_brackets(function[3], ",") if word not in ("", "void")]
        params = tuple(parse_parameter(word, index) for index, word in enumerate(words))
        header.prototypes.setdefault(function[2], Prototype(function[2], Declarator("", function[1] + "{}"), params))


def read(compiler: Sequence[str], path: str) -> Header:
    """`compiler` is a C compiler with the flags that find the headers which `path` includes."""
    command = [*compiler, "-E", "-P", "-dD", "-x", "c", path]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    header = Header()
    for line in lines:
        if macro := re.fullmatch(r"#define (\w+) (.*)", line):
            header.macros[macro[1]] = macro[2].strip()
    code = without_attributes(" ".join(line for line in lines if not line.lstrip().startswith("#")))
    for statement in split_outside_brackets(code, ";"):
        add_statement(header, statement)
    return header
