"""A task as a file in `envs/`: its scene, its parameters and the class that holds its logic."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from xml.etree import ElementTree

import mujoco
from pydantic import Field

from delaybench import config, content
from delaybench.config import Settings
from delaybench.errors import DelaybenchError
from delaybench.files import file_digest
from delaybench.imports import import_object
from delaybench.provenance import Code, code_behind
from delaybench.rig import RATE_HZ
from delaybench.sim.model import RIG_XML, build_model
from delaybench.tasks.task import Task


class TaskFile(Settings):
    version: Literal[1] = 1
    revision: int = Field(default=0, ge=0)
    description: str = ""
    prompt: str = ""  # for policies, unless the logic words one for each episode
    logic: str  # module:Class, installed or beside this file
    scene: str  # MJCF, beside this file or built in
    time_limit_s: float = Field(ge=0.1, le=600)
    parameters: dict[str, Any] = Field(default_factory=dict)


@dataclass(frozen=True)
class TaskDefinition:
    path: Path
    file: TaskFile
    scene: Path
    logic: type[Task]
    parameters: Settings

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def max_ticks(self) -> int:
        return round(self.file.time_limit_s * RATE_HZ)

    def build_model(self) -> mujoco.MjModel:
        return build_model(self.scene, self.logic.touches)

    def own_files(self) -> list[Path]:
        """The task file, and its scene and logic where they lie beside it."""
        module = self.file.logic.partition(":")[0].replace(".", "/")
        beside = [self.path.parent / self.file.scene, self.path.parent / f"{module}.py"]
        return [self.path, *(path for path in beside if path.is_file())]

    def digest(self) -> str:
        """Changes with the task's revision, its parameters, its scene or the rig."""
        models = [file_digest(path) for path in (self.scene, *sorted(RIG_XML.parent.glob("*.xml")))]
        return config.digest([self.file.model_dump(exclude={"description", "prompt"}), models])

    def code(self) -> Code:
        """What `digest` leaves out, as published entries must outlive a refactoring: logic, prompt and assets."""
        assets = sorted(map(file_digest, _included(self.scene)))
        return code_behind(self.logic) | {"the task's prompt or scene": config.digest([self.file.prompt, assets])}


def _included(scene: Path) -> set[Path]:
    """The scene, and the models, meshes and textures that it names, at any depth."""
    found, models, folders = {scene.resolve()}, [scene], {scene.parent}
    for model in models:
        try:
            elements = list(ElementTree.parse(model).iter())
        except ElementTree.ParseError:  # MuJoCo says what is wrong with it
            continue
        folders |= {model.parent / value for e in elements for key, value in e.items() if key.endswith("dir")}
        names = [value for e in elements for key, value in e.items() if key.startswith("file")]
        places = {(folder / name).resolve() for folder in (model.parent, *folders) for name in names}
        new = {place for place in places - found if place.is_file()}
        found |= new
        models += [place for place in sorted(new) if place.suffix == ".xml"]
    return found


def load_task(name_or_path: str | Path) -> TaskDefinition:
    path = content.TASKS.find(name_or_path)
    file = config.load(TaskFile, path)
    try:
        logic = import_object(file.logic, path.parent)
    except Exception as error:
        raise DelaybenchError(f"{path}: logic: cannot import '{file.logic}': {error}. Give module:Class.") from None
    if not (isinstance(logic, type) and issubclass(logic, Task)):
        raise DelaybenchError(f"{path}: logic: '{file.logic}' must be a subclass of delaybench.tasks.task.Task.")
    places = (path.parent / file.scene, content.ROOT / content.TASKS.folder / file.scene)
    scene = next((place for place in places if place.is_file()), None)
    if scene is None:
        raise DelaybenchError(f"{path}: scene: there is no file {places[0]}. Give a path from this file's folder.")
    parameters = config.parse(logic.Parameters, file.parameters, f"{path}: parameters")
    return TaskDefinition(path, file, scene, logic, parameters)
