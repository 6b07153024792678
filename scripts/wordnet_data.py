#!/usr/bin/env python3
"""Writes the quick start's data: WordNet's definitions of nouns, each labelled with its category."""

import argparse
import csv
import hashlib
import sys
from pathlib import Path

# By the number of the lexicographer file in which WordNet's authors placed the noun; see lexnames(5WN).
CATEGORIES = {
    5: "animal",
    6: "artifact",
    8: "body",
    13: "food",
    15: "location",
    18: "person",
    20: "plant",
    27: "substance",
}
ROWS_PER_CATEGORY = {"train.csv": 500, "validation.csv": 100}
FEWEST_WORDS = 4
CREDIT = """\
train.csv and validation.csv hold definitions of nouns from WordNet, by Princeton University. Each label is the
category in which WordNet's lexicographers placed the noun.

"""


def read_nouns(path: Path) -> tuple[str, dict[str, set[str]]]:
    """Returns the licence that opens the file, and the categories in which each definition occurs."""
    licence = ""
    definitions: dict[str, set[str]] = {}
    for line in path.read_text(encoding="utf-8").splitlines():
        if line.startswith("  "):
            licence += line.strip().partition(" ")[2] + "\n"
            continue
        fields, _, gloss = line.partition(" | ")
        category = CATEGORIES.get(int(fields.split()[1]))
        # Examples of use follow the definition, in quotes.
        definition = gloss.partition('"')[0].strip(" ;:")
        if category and len(definition.split()) >= FEWEST_WORDS:
            definitions.setdefault(definition, set()).add(category)
    return licence, definitions


def shuffle_key(text: str) -> bytes:
    """Unlike random.shuffle, this orders alike in every version of Python."""
    return hashlib.sha256(text.encode()).digest()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out_dir", type=Path)
    parser.add_argument("--wordnet", type=Path, default=Path("/usr/share/wordnet"), help="the folder of data.noun")
    arguments = parser.parse_args()
    source = arguments.wordnet / "data.noun"
    if not source.is_file():
        sys.exit(f"error: there is no {source}; install the package wordnet-base")

    licence, definitions = read_nouns(source)
    rows: dict[str, list[tuple[str, str]]] = {name: [] for name in ROWS_PER_CATEGORY}
    for category in CATEGORIES.values():
        unused = sorted((text for text, found in definitions.items() if found == {category}), key=shuffle_key)
        for name, count in ROWS_PER_CATEGORY.items():
            if len(unused) < count:
                sys.exit(f"error: {source} has too few definitions in the category {category}")
            rows[name] += [(text, category) for text in unused[:count]]
            del unused[:count]

    arguments.out_dir.mkdir(parents=True, exist_ok=True)
    (arguments.out_dir / "LICENSE").write_text(CREDIT + licence, encoding="utf-8")
    for name, examples in rows.items():
        # A key of its own mixes the categories evenly, so that the first rows are a fair sample.
        examples.sort(key=lambda row: shuffle_key(row[1] + row[0]))
        with (arguments.out_dir / name).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([("text", "label"), *examples])


if __name__ == "__main__":
    main()
