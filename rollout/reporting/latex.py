"""Tables in LaTeX, with booktabs' rules. Users' text stays text, and compiles under pdfLaTeX."""

import math
import unicodedata
from collections.abc import Iterable, Sequence

_SIGNS = {sign: f"\\{sign}" for sign in "&%$#_{}"} | {sign: f"{{{sign}}}" for sign in "[]*`"}
_SIGNS |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
_SIGNS |= {"<": r"\textless{}", ">": r"\textgreater{}", '"': r"\texttt{\char34}", "-": "{-}", "ß": r"\ss{}"}
_SIGNS |= {"\N{ALMOST EQUAL TO}": r"$\approx$", "\N{MINUS SIGN}": "$-$", "±": r"$\pm$", "∞": r"$\infty$"}
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi - pi rho varsigma sigma tau upsilon"
_GREEK += " phi chi psi omega"  # in Unicode's order; omicron has no command
_SIGNS |= {chr(0x3B1 + place): f"$\\{name}$" for place, name in enumerate(_GREEK.split()) if name != "-"}
_SIGNS["\N{MICRO SIGN}"] = r"$\mu$"
_PREAMBLE = r"""\documentclass{article}
\usepackage[margin=15mm]{geometry}
\usepackage{booktabs}
\setlength{\parindent}{0pt}
\begin{document}
\small
"""


def escaped(text: str) -> str:
    """A character that pdfLaTeX may lack is written as its code point."""

    def sign(character: str) -> str:
        known = ord(character) < 256 and unicodedata.normalize("NFD", character)[0].isascii()
        return _SIGNS.get(character, character if known else f"U+{ord(character):04X}")

    return "".join(map(sign, text))


def scientific(value: float) -> str:
    """For math mode, with three digits."""
    if not math.isfinite(value):
        return r"\infty" if value > 0 else "-"
    digits, power = f"{value:.2e}".split("e")
    return "0" if value == 0 else rf"{digits}\mathrm{{e}}{{{int(power):+03}}}"


def tabular(rows: Sequence[Sequence[str]], note: str, footer: Sequence[str] = ()) -> str:
    """The cells are LaTeX, and the first row is the head. The `note` is a comment, from which to make a caption."""
    head, *body = (" & ".join(row) + r" \\" for row in rows)
    last = [r"\midrule", " & ".join(footer) + r" \\"] if footer else []
    lines = [rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}", r"\toprule", head, r"\midrule", *body, *last]
    return "\n".join([f"% {escaped(note)}", *lines, r"\bottomrule", r"\end{tabular}", ""])


def document(tables: Iterable[tuple[str, str]]) -> str:
    """One that shows each of the files under its note."""
    parts = (rf"\vbox{{{escaped(note)}\par\smallskip\input{{{name}}}}}\bigskip" for name, note in tables)
    return _PREAMBLE + "\n\n".join(parts) + "\n\\end{document}\n"
