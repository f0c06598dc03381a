"""Seeded edits to kernels' sources. All are compiled at once, and $MUTANT chooses one when the library is loaded."""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass

SWITCH = r"""
#ifndef MUTATION_SWITCH
#define MUTATION_SWITCH
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <type_traits>

#include "plugsmith/device.h"

namespace mutation {

inline const int chosen = std::getenv("MUTANT") != nullptr ? std::atoi(std::getenv("MUTANT")) : -1;
inline const char* const log = std::getenv("MUTANTS_REACHED");
inline bool reached[1 << 16];

[[gnu::noinline]] inline void record(int number) {
  reached[number] = true;
  std::FILE* file = std::fopen(log, "a");
  std::fprintf(file, "%d\n", number);
  std::fclose(file);
}

constexpr bool is_on(int number) {
  if (__builtin_is_constant_evaluated()) {
    return false;
  }
  if (log != nullptr && !reached[number]) {
    record(number);
  }
  return number == chosen;
}

template <class T>
constexpr T spoil(int number, int fault, T value) {
  if constexpr (std::is_floating_point_v<T>) {
    if (is_on(number)) {
      switch (fault) {
        case 0: return value * T(1.02);
        case 1: return std::abs(value) < T(1e-6) ? 2 * value : value;
        case 2: return std::abs(value) > 3 ? value * T(1.02) : value;
        case 3: return value == 0 ? T(0.01) : value;
        default: return blockIdx.x > 0 ? value * T(1.02) : value;
      }
    }
  }
  return value;
}

}  // namespace mutation

#define MUTATE(number, edited, ...) \
  (mutation::is_on(number) ? static_cast<std::decay_t<decltype(__VA_ARGS__)>>(edited) : (__VA_ARGS__))
#endif
#line 1
"""

FAULTS = ["2% off", "doubled when tiny", "2% off when beyond 3", "0.01 for 0", "2% off after the first block"]

SWAPS = [
    (r" \+ ", " - "), (r" - (?=\d)", " + "), (r" \* ", " + "), (r" % ", " / "), (r" < ", " <= "), (r" <= ", " < "),
    (r" > ", " >= "), (r" >= ", " > "), (r" == ", " != "), (r" != ", " == "), (r" && ", " || "), (r" \|\| ", " && "),
    (r"\blesser\b", "greater"), (r"\bgreater\b", "lesser"), (r"\bminimum\b", "maximum"), (r"\bmaximum\b", "minimum"),
    (r" [-+] 1\b(?!\.)", ""), (r"(?<=[-+*/%:?] )0\b(?!\.)", "1"), (r"(?<=[-+*/%:?] )2\b(?!\.)", "1"),
]  # fmt: skip

SCALAR = r"(?:const )?(?:bool|int|float|Index|T|u?int(?:32|64)_t)"
STATEMENTS = [
    re.compile(rf"(\s+{SCALAR} \w+ = )([^;]+)(;(?: +//.*)?)"),
    re.compile(r"(\s+\*?\w[\w.]*(?:\[[^=;]*\])* [-+]?= )([^;]+)(;(?: +//.*)?)"),
    re.compile(r"(\s+(?:\} else )?if \()([^;]+)(\) \{(?: +//.*)?)"),
    re.compile(r"(\s+for \([^;]*; )([^;]+)(;[^;]*\) \{(?: +//.*)?)"),
    re.compile(r"(\s+return )([^;]+)(;(?: +//.*)?)"),
]
UNSUITED = re.compile(r"[{}\"]|\[[&=]?\]| = |\+\+|--|<\w[^<>()]* [-+] [^<>()]*>\(|launch|Status|^run|PLUGSMITH")
"""In an expression: what cannot be written twice, or is no kernel's arithmetic."""


@dataclass(frozen=True)
class Edit:
    number: int
    file: str
    line: int
    description: str
    text: str
    """The line with the edit behind its switch."""


def choices_for(number: int, expression: str, is_value: bool) -> Iterator[tuple[str, str]]:
    """Each edit's description, and the expression with its switch."""
    for pattern, replacement in SWAPS:
        for found in re.finditer(pattern, expression):
            edited = expression[: found.start()] + replacement + expression[found.end() :]
            yield f"`{expression}` becomes `{edited}`", f"MUTATE({number}, ({edited}), {expression})"
    if is_value:
        for fault, name in enumerate(FAULTS):
            yield f"`{expression}` is {name}", f"mutation::spoil({number}, {fault}, {expression})"


def edits_of(file: str, source: str, first_number: int, seed: int) -> list[Edit]:
    """At most one for each statement that has a line to itself."""
    chance = random.Random(f"{seed} {file}")
    edits: list[Edit] = []
    for line, text in enumerate(source.splitlines(), 1):
        for kind, statement in enumerate(STATEMENTS):
            found = statement.fullmatch(text)
            if found is None or UNSUITED.search(found[2]):
                continue
            head, expression, tail = found.groups()
            is_value = (kind == 0 and re.search(r"\b(float|T)\b", head) is not None) or kind == 1
            number = first_number + len(edits)
            if choices := list(choices_for(number, expression, is_value)):
                description, switched = chance.choice(choices)
                edits.append(Edit(number, file, line, description, head + switched + tail))
            break
    return edits


def with_edits(source: str, edits: list[Edit]) -> str:
    lines = source.splitlines()
    for edit in edits:
        lines[edit.line - 1] = edit.text
    return SWITCH + "\n".join(lines) + "\n"
