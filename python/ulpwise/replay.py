"""Runs a replay line: python -m ulpwise.replay MODULE:KERNEL --key value ..."""

import importlib
import sys

from . import BadInput, Kernel, run_suite


def keywords_in(words: list[str]) -> dict[str, str]:
    keywords: dict[str, str] = {}
    key = None
    for word in words:
        if word.startswith("--"):
            flag, _, value = word[2:].partition("=")
            key = flag.replace("-", "_")
            keywords[key] = value or "true"
        elif key is None:
            raise BadInput(f"expected a flag, not {word!r}")
        else:
            keywords[key], key = word, None
    return keywords


def main(words: list[str]) -> int:
    try:
        module, _, name = (words[0] if words else "").partition(":")
        subject = getattr(importlib.import_module(module), name, None) if module else None
        if not isinstance(subject, Kernel):
            raise BadInput("give MODULE:NAME of a kernel that stands at the top of a module")
        results = run_suite(subject, **keywords_in(words[1:]))
    except (BadInput, ImportError) as error:
        print(f"ulpwise: {error}", file=sys.stderr)
        return 2
    print(*results.verdicts, results.summary, sep="\n")
    return results.exit_status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
