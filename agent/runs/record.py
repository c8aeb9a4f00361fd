"""Read the parts of run_meta.json that a submission rests on."""

from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ValidationError

from agent import migrations
from agent.validation import explain
from tools.errors import InputError


class Weights(BaseModel):
    id: str
    revision: str | None = None
    licence: str | None = None
    released: date | None = None
    evidence: str | None = None


class Role(BaseModel):
    """A language model has an `id`, and a worker an `adapter`. What was unavailable has neither."""

    id: str | None = None
    revision: str | None = None
    licence: str | None = None
    released: date | None = None
    evidence: str | None = None
    base_url: str | None = None
    adapter: str | None = None
    models: list[Weights] = []
    unavailable: str | None = None
    unseeded: bool = False

    @property
    def name_only(self) -> bool:
        """Return whether the model is known by name alone, because the run did not start its server."""
        return self.id is not None and "released" not in self.model_fields_set

    @property
    def weights(self) -> list[Weights]:
        return [Weights.model_validate(self.model_dump())] if self.id is not None else self.models

    @property
    def traced_name(self) -> str | None:
        return ", ".join(each.id for each in self.weights) or self.adapter


class Manifest(BaseModel):
    ids: list[str]


class RunMeta(BaseModel):
    format: Literal[1]
    seed: int
    settings: str | None = None  # their hash
    config: Annotated[dict[str, Any], AfterValidator(migrations.config)]
    models: dict[str, Role]
    versions: dict[str, str]
    commit: str | None = None
    prompts: dict[str, str] = {}
    manifest: Manifest | None = None


def read(folder: Path) -> RunMeta:
    path = folder / "run_meta.json"
    if not path.is_file():
        raise InputError(f"{folder} is not a run's folder: it has no run_meta.json")
    try:
        return RunMeta.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from error
