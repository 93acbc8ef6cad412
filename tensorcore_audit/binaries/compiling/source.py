"""CUDA source as text: its flags, its local includes, its digest and its kernel templates."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from tensorcore_audit.files.text import map_file
from tensorcore_audit.model import limits

_LITERAL = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n]){1,4}'"""
_SPACE = re.compile(rf"({_LITERAL})|(?://[^\n]*|/\*.*?\*/|[ \t\r\f])+", re.DOTALL)
_DIRECTIVE = re.compile(r"^ ?#.*", re.MULTILINE)
_FILE_NAME = re.compile(r'["<]([^"<>\n\0]+)[">]')
_BUILT_NAME = re.compile(r"^ ?# ?include \w", re.MULTILINE)  # which could be any header
_HEADERS = ("*.cuh", "*.h", "*.hpp", "*.inc", "*.inl")
_ATTRIBUTE = r"(?:__\w+__|alignas)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
# Options that cannot make a compiler run or write anything else: a plan is data.
_HARMLESS = re.compile(
    r"-O\d|-G|-lineinfo|-w|--?(use_fast_math|restrict|expt-relaxed-constexpr|extra-device-vectorization)"
    r"|--?(std=c\+\+\d\d|maxrregcount=\d+|(rdc|fmad|ftz|prec-div|prec-sqrt)=(true|false))"
)


class Flags(NamedTuple):
    includes: tuple[Path, ...] = ()
    defines: tuple[str, ...] = ()
    arch: str | None = None
    others: tuple[str, ...] = ()

    @property
    def preprocessing(self) -> tuple[str, ...]:
        return (*(f"-I{each}" for each in self.includes), *(f"-D{each}" for each in self.defines))


def parse_flags(flags: Iterable[str], base: Path) -> Flags:
    """Raises ValueError."""
    includes, defines, others, arch = [], [], [], None
    words = iter(flags)
    for word in words:
        flag = f"{word}{'=' * (word == '-arch')}{next(words, '')}" if word in ("-I", "-D", "-arch") else word
        if re.fullmatch(r"-I[^\0]+", flag):
            includes.append(base / flag[2:].strip())
        elif re.fullmatch(r"-D ?[A-Za-z_]\w*(\([\w, ]*\))?(=[^\n\r\0]*)?(?<!\\)", flag):
            defines.append(flag[2:].strip())
        elif match := re.fullmatch(r"(?:-arch|--gpu-architecture)=(?:sm|compute)_(\d{2,3}[af]?)", flag):
            arch = f"sm_{match[1]}"
        elif _HARMLESS.fullmatch(flag):
            others.append(flag)
        else:
            raise ValueError(
                f'the flag "{flag}" is not accepted: use -I, -D, -arch, -std or a code-generation option'
            )
    return Flags(tuple(includes), tuple(defines), arch, tuple(others))


def read_source(path: Path) -> str:
    """Compilers take any bytes in comments, so we do too."""
    return str(map_file(path, limits.DOCUMENT_BYTES), "utf-8-sig", "replace")


def without_comments(text: str) -> str:
    spaced = _SPACE.sub(lambda match: match[1] or " ", re.sub(r"\\\r?\n", "", text))
    return "\n".join(filter(None, map(str.strip, spaced.split("\n"))))


def _may_include(text: str, folders: Iterable[Path], flags: Flags) -> Iterator[Path]:
    # Any file name in a directive counts, since `#include NAME` may take it from a macro.
    names = _FILE_NAME.findall("\n".join([*_DIRECTIVE.findall(text), *flags.defines]))
    for folder in folders:
        yield from (folder / name[:200] for name in names)
        if _BUILT_NAME.search(text):
            yield from sorted(found for pattern in _HEADERS for found in folder.rglob(pattern))


def _local_sources(path: Path, flags: Flags) -> dict[Path, str]:
    paths, texts = [_as_opened(path)], {}
    for each in paths:
        texts[each] = without_comments(read_source(each))
        folders = (each.parent, paths[0].parent, *flags.includes)
        for found in map(_as_opened, _may_include(texts[each], folders, flags)):
            if found not in paths and found.is_file():
                paths.append(found)
    return texts


def local_files(path: Path, flags: Flags) -> list[Path]:
    """The file and then the local files that it may include, as absolute paths."""
    return list(_local_sources(path, flags))


def local_texts(path: Path, flags: Flags) -> list[str]:
    """The comment-free text of each of `local_files`."""
    return list(_local_sources(path, flags).values())


def _as_opened(path: Path) -> Path:
    """A linked file's own includes are looked for beside the link."""
    return path.parent.resolve() / path.name


def digest(texts: list[str], flags: Flags) -> str:
    """Independent of comments, spacing and where the checkout lies."""
    return hashlib.sha256(repr((texts, flags.defines, flags.arch, flags.others)).encode()).hexdigest()


def kernel_templates(texts: list[str]) -> list[str]:
    """Each with its namespaces."""
    code = re.sub(_ATTRIBUTE, " ", _DIRECTIVE.sub("", re.sub(_LITERAL, '""', "\n".join(texts))))
    scopes, names = list[str](), list[str]()
    for head, mark in re.findall(r"([^;{}]*)([;{}]|$)", code):
        if mark == "{":
            if kernel := re.search(r"\btemplate\s*<(?!\s*>).*__global__[^(]*?(\w+)\s*\(", head, re.DOTALL):
                names.append("::".join(filter(None, (*scopes, kernel[1]))))
            namespace = re.search(r"\bnamespace\s+([\w:]+)\s*$", head)
            scopes.append(namespace[1] if namespace else "")
        elif mark == "}":
            del scopes[-1:]
    return list(dict.fromkeys(names))
