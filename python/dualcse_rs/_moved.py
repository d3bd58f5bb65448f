"""Answers for modules that have moved, since pickles and users' imports name classes by them."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

# Each former module, and the module that has each of its classes now. "" is the package itself.
_MOVED: dict[str, dict[str, str]] = {
    "_prepared": {"PreparedCorpus": ""},
    "data": {},
    "data.document": {"Document": "files.document"},
    "embeddings": {"DualEmbeddings": ""},
    "index": {"Index": "", "Result": ""},
    "index.errors": {"DamagedError": "storage.integrity"},
    "index.index": {"Index": "", "Summary": "analysis.index"},
    "index.ranking": {"Result": ""},
    "index.writing": {"Changes": "storage.store"},
    "search": {"Hits": ""},
}
_PREFIX = f"{__package__}."


class _Importer:
    """Makes a former module when it is first imported."""

    def find_spec(self, name: str, *_where: object) -> ModuleSpec | None:
        if name.startswith(_PREFIX) and name.removeprefix(_PREFIX) in _MOVED:
            # importlib.abc, whose Loader this is, is slow to import.
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for name, home in _MOVED[module.__name__.removeprefix(_PREFIX)].items():
            setattr(module, name, getattr(import_module(f".{home}", __package__), name))


sys.meta_path.append(_Importer())
