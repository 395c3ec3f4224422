"""Trains a policy. Each step's randomness is keyed by its number, so a resumed run equals an unbroken one."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout

from delaybench import provenance
from delaybench.delays.profile import Profile
from delaybench.errors import DelaybenchError
from delaybench.files import file_digest
from delaybench.learning import catalogue, checkpoint
from delaybench.learning.architecture import Architecture, Budget
from delaybench.learning.archive import CHECKPOINT, TRAINING_STATE
from delaybench.learning.coding import vocabulary_of
from delaybench.learning.demonstrations import Demonstrations
from delaybench.learning.devices import find_device
from delaybench.learning.examples import Examples
from delaybench.learning.flow import Flow
from delaybench.learning.keypoints import KeypointEncoders
from delaybench.learning.network import Network
from delaybench.learning.settings import Training
from delaybench.learning.threads import one_thread
from delaybench.progress import Progress, say_reused

SAVE_EVERY_S = 20.0
_WARM_UP_SHARE = 0.03
_LATER_RATE_SHARE = 0.5


@dataclass(frozen=True, kw_only=True)
class TrainingJob:
    demonstrations: Demonstrations
    training: Training
    profile: Profile
    budget: Budget
    seed: int = 0
    base: Path | None = None  # a checkpoint to fine-tune, whose sizes, normalisers and camera encoders are kept
    cache: Path | None = None  # a folder for image features, which trainings on the same frozen encoders share

    def record(self) -> dict[str, Any]:
        """Everything that decides the weights."""
        return {
            "task": self.demonstrations.task,
            "demonstrations": {
                "digest": self.demonstrations.digest(),
                "episodes": len(self.demonstrations.lengths),
            },
            "training": self.training.model_dump(mode="json"),
            "profile": self.profile.as_table(),
            "budget": self.budget.model_dump(mode="json"),
            "seed": self.seed,
            "base": file_digest(self.base) if self.base else None,
        }

    def code(self) -> provenance.Code:
        """With the loss's. What a user's method does at run time leaves the weights as they are."""
        loss = catalogue.find("objective", self.training.flow) if self.training.flow else None
        return provenance.code_behind(loss)

    def architecture(self) -> Architecture:
        data, budget = self.demonstrations, self.budget
        vocabulary = vocabulary_of(data.prompts)
        return Architecture(
            **budget.model_dump(include={"backbone", "horizon", "width", "blocks", "ease_in_ticks", "vision_channels"}),
            representation=self.training.representation,
            joints=data.joints,
            dt_s=data.dt_s,
            environment_size=0 if data.images or data.environment_state is None else data.environment_state.shape[1],
            cameras=tuple(data.images),
            image_size=next((frames.shape[1:3] for frames in data.images.values()), (0, 0)),
            pretrained_vision=bool(budget.vision_encoder and data.images),
            names_colours=bool(data.images and vocabulary),
            vocabulary=vocabulary,
        ).model_copy(update=self.training.backbone_changes())


def train(job: TrainingJob, out: Path, device: str | None = None) -> None:
    """Write the checkpoint `out`, on a GPU if there is one. Resumes or reuses the same job; refuses another's."""
    record, resume = job.record(), out.with_name(f"{out.name}.resume")
    out.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out.with_name(f".{out.name}.lock"), timeout=0).acquire()
    except Timeout:
        raise DelaybenchError(f"{out} is being trained by another run. Wait for it, or give another --out.") from None
    with lock, one_thread(), torch.random.fork_rng(devices=[]):
        for path, archive in ((out, CHECKPOINT), (resume, TRAINING_STATE)):
            stored = archive.read_header(path)["record"] if path.exists() else record
            if changed := [key for key in record if stored.get(key) != record[key]]:
                raise DelaybenchError(
                    f"{path} is from a training that differs in {', '.join(changed)}. Give another --out, or delete it."
                )
        provenance.stamp(out, job.code(), begun=out.exists() or resume.exists())
        if out.exists() or resume.exists():
            say_reused(str(out if out.exists() else resume))
        if not out.exists():
            flow = _fit(job, record, resume, find_device(device), f"train {out.stem}")
            checkpoint.save_checkpoint(out, flow, record | {"roughness": job.demonstrations.roughness()})
        resume.unlink(missing_ok=True)


def _start_from(job: TrainingJob) -> Network:
    if job.base is None:
        network = Network(job.architecture())
        if isinstance(network.encoders, KeypointEncoders):
            network.encoders.resnet.load_pretrained(job.budget.vision_encoder)
        return network
    base, record = checkpoint.load_checkpoint(job.base)
    data = {"joints", "dt_s", "environment_size", "cameras", "image_size", "representation"}
    stored, wanted = (a.model_dump(include=data) for a in (base.network.architecture, job.architecture()))
    changed = [key for key in wanted if stored[key] != wanted[key]] + ["loss"] * bool(record["training"]["flow"])
    if not set(job.architecture().vocabulary) <= set(base.network.architecture.vocabulary):
        changed.append("prompts")
    if changed:
        raise DelaybenchError(
            f"{job.base} differs from this training in its {', '.join(changed)}. "
            "Give a base that was trained by 'naive' on the same kind of data."
        )
    if not (changes := job.training.backbone_changes()):
        return base.network
    network = Network(base.network.architecture.model_copy(update=changes))
    network.load_state_dict(base.network.state_dict() | dict(network.denoiser.named_buffers("denoiser")))
    return network


def _fit(job: TrainingJob, record: dict[str, Any], resume: Path, device: torch.device, label: str) -> Flow:
    budget, training = job.budget, job.training
    torch.manual_seed(job.seed)
    flow = checkpoint.build_flow(_start_from(job), training.flow, training.options).to(device)
    if job.base is None and flow.needs_base:
        raise DelaybenchError(
            f"'{training.flow}' builds on a frozen policy. Train one by 'naive', and give it as --base."
        )
    examples = Examples(job.demonstrations, flow.network, training, job.profile)
    if job.base is None:
        examples.fit_normalisers()
    optimiser = torch.optim.AdamW(flow.parameters(), betas=(0.9, 0.98), weight_decay=0.01, fused=True)
    done = _restore(resume, flow, optimiser) if resume.exists() else 0
    vision_steps = budget.vision_share * budget.steps if flow.network.architecture.cameras and not job.base else 0
    guess_steps = 0 if job.base else int(budget.guess_share * budget.steps)
    if done < vision_steps:
        examples.keep_maps()

    progress, saved_s = Progress(label, budget.steps, "steps", done), time.monotonic()
    for step in range(done, budget.steps):
        if step >= vision_steps:
            examples.freeze_vision(job.cache and job.cache / record["demonstrations"]["digest"])
        optimiser.param_groups[0]["lr"] = _learning_rate(budget, step, guess_steps)
        rng = np.random.default_rng([job.seed, step, job.base is not None])
        torch.manual_seed(int(rng.integers(2**63)))
        batch = examples.draw(budget.vision_batch if step < vision_steps else budget.batch, rng)
        if step < guess_steps:
            loss = flow.guess_loss(examples, batch)
        else:
            loss = flow.loss(examples, batch, rng, (step - guess_steps) / (budget.steps - guess_steps))
        if not loss.isfinite():
            raise DelaybenchError(f"{label}: the loss is not finite at step {step}. Lower the learning rate.")
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        progress.update(step + 1, f"loss {loss.item():.4f}")
        if time.monotonic() - saved_s >= SAVE_EVERY_S:
            _save(resume, {"record": record, "steps": step + 1}, flow, optimiser)
            saved_s = time.monotonic()
    return flow


def _learning_rate(budget: Budget, step: int, guess_steps: int) -> float:
    """It warms up and falls to zero. After the steps on the guess alone it does so again, at a share of the rate."""
    start, stop = (0, guess_steps) if step < guess_steps else (guess_steps, budget.steps)
    warm_up = min((step - start + 1) / (_WARM_UP_SHARE * (stop - start)), 1)
    return budget.learning_rate * warm_up * (1 - (step - start) / (stop - start)) * (_LATER_RATE_SHARE if start else 1)


def _save(path: Path, header: dict[str, Any], flow: Flow, optimiser: torch.optim.Optimizer) -> None:
    tensors = {f"network/{name}": tensor for name, tensor in flow.state_dict().items()}
    for index, moments in optimiser.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": tensor for name, tensor in moments.items()}
    TRAINING_STATE.write(path, header, {name: tensor.cpu().numpy() for name, tensor in tensors.items()})


def _restore(path: Path, flow: Flow, optimiser: torch.optim.Optimizer) -> int:
    header, arrays = TRAINING_STATE.read(path)
    parts: dict[str, dict[str, torch.Tensor]] = {}
    for key, array in arrays.items():
        owner, name = key.split("/")
        parts.setdefault(owner, {})[name] = torch.tensor(array)
    flow.load_state_dict(parts.pop("network"))
    optimiser.load_state_dict(optimiser.state_dict() | {"state": {int(index): m for index, m in parts.items()}})
    return int(header["steps"])
