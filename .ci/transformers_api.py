"""Checks that the installed transformers has the names and training arguments that we use."""

import ast
import dataclasses
import sys
from pathlib import Path

import transformers

names, arguments = set(), set()
for path in (Path(__file__).parents[1] / "python").rglob("*.py"):
    for node in ast.walk(ast.parse(path.read_bytes())):
        match node:
            case ast.Attribute(value=ast.Name(id="transformers")):
                names.add(node.attr)
            case ast.ImportFrom(module="transformers"):
                names |= {alias.name for alias in node.names}
            case ast.Call(func=ast.Attribute(attr="TrainingArguments")):
                arguments |= {keyword.arg for keyword in node.keywords}

if not arguments:
    sys.exit("No call of transformers.TrainingArguments was found. Update this check.")
known = {field.name for field in dataclasses.fields(transformers.TrainingArguments)}
if missing := (names - set(dir(transformers))) | (arguments - known):
    sys.exit(f"transformers {transformers.__version__} lacks {sorted(missing)}. Raise its floor.")
print(
    f"transformers {transformers.__version__} has all {len(names | arguments)} names that we use."
)
