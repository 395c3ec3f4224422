"""Draws a world from its joint positions alone."""

import copy
import weakref
from typing import Any

import mujoco
import numpy as np

from delaybench.errors import DelaybenchError
from delaybench.sim.opengl import create_context

MAX_IMAGE_SIDE = 2048
SPECTATOR = "spectator"  # a view of the whole rig, for people


class Renderer:
    """By default plain and fast, for policies; with `pretty`, round, shadowed and antialiased, for people."""

    def __init__(self, model: mujoco.MjModel, size: tuple[int, int], *, pretty: bool = False) -> None:
        self._height, self._width = size
        if not all(1 <= side <= MAX_IMAGE_SIDE for side in size):
            raise DelaybenchError(f"The image size is {size}; give sides of 1 to {MAX_IMAGE_SIDE} pixels.")
        self._model = model = copy.copy(model)
        model.vis.global_.offheight, model.vis.global_.offwidth = size
        quality = model.vis.quality
        quality.numslices, quality.numstacks, quality.numquads = (20, 6, 1) if pretty else (8, 2, 1)
        quality.offsamples, quality.shadowsize = (4, 1024) if pretty else (0, 0)
        self._data = mujoco.MjData(model)

        self._gl = create_context(self._width, self._height)
        self._gl.make_current()
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        self.close = weakref.finalize(self, _free, self._gl, self._context)

        self._scene = mujoco.MjvScene(model, maxgeom=model.ngeom + 16)
        flag = mujoco.mjtRndFlag
        flags = self._scene.flags
        flags[flag.mjRND_REFLECTION] = flags[flag.mjRND_HAZE] = False
        flags[flag.mjRND_SHADOW] = flags[flag.mjRND_SKYBOX] = pretty
        self._option = mujoco.MjvOption()
        self._option.geomgroup[1] = pretty  # scenery
        self._viewport = mujoco.MjrRect(0, 0, self._width, self._height)
        self._cameras = {model.camera(i).name: _fixed_camera(i) for i in range(model.ncam)}
        self._cameras[SPECTATOR] = _spectator()

    def draw(self, qpos: np.ndarray, camera: str) -> np.ndarray:
        """(..., height, width, 3) uint8 of (..., nq)."""
        model, data = self._model, self._data
        view, everything = self._cameras[camera], mujoco.mjtCatBit.mjCAT_ALL
        upside_down = np.empty((self._height, self._width, 3), np.uint8)
        images = np.empty((*np.shape(qpos)[:-1], *upside_down.shape), np.uint8)
        self._gl.make_current()
        for place in np.ndindex(images.shape[:-3]):
            data.qpos[:] = qpos[place]
            mujoco.mj_kinematics(model, data)
            mujoco.mj_camlight(model, data)
            mujoco.mjv_updateScene(model, data, self._option, None, view, everything, self._scene)
            mujoco.mjr_render(self._viewport, self._scene, self._context)
            mujoco.mjr_readPixels(upside_down, None, self._viewport, self._context)
            images[place] = upside_down[::-1]
        return images


def _free(gl: Any, context: mujoco.MjrContext) -> None:
    gl.make_current()
    context.free()
    gl.free()


def _fixed_camera(index: int) -> mujoco.MjvCamera:
    camera = mujoco.MjvCamera()
    camera.type, camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, index
    return camera


def _spectator() -> mujoco.MjvCamera:
    camera = mujoco.MjvCamera()
    camera.lookat[:] = (0, 0, 0.13)
    camera.distance, camera.azimuth, camera.elevation = 1.15, 172, -27
    return camera
