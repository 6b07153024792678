"""What scripts/images.sh asks of Docker and Podman, which stand-ins note down. Buildah runs in the other tests."""

import os

import pytest
from support.cluster import ROOT, run

from e2e.images import VERSION


@pytest.fixture
def images_sh(tmp_path):
    """Returns the script's result, and the engine's commands."""
    calls = tmp_path / "calls"
    calls.touch()
    for engine in ("docker", "podman"):
        (tmp_path / engine).write_text(f'#!/bin/sh\necho "{engine} $*" >>"{calls}"\n')
        (tmp_path / engine).chmod(0o755)

    def call(*arguments):
        env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "PIP_CERT": ""}
        return run([ROOT / "scripts/images.sh", *arguments], env=env, check=False), calls.read_text().splitlines()

    return call


@pytest.mark.parametrize("engine", ["docker", "podman"])
def test_four_images_are_built_and_pushed_by_default(images_sh, engine):
    result, calls = images_sh(f"--engine={engine}", "--registry", "registry.example/team/", "--push")

    expected = []
    for image in ("operator", "runtime-cpu", "runtime-cuda", "python"):
        name = f"registry.example/team/muster-{image}:{VERSION}"
        expected += [f"{engine} build --target {image} --tag {name} {ROOT}", f"{engine} push {name}"]
    assert (result.returncode, calls) == (0, expected)


def test_the_cuda_12_image_is_the_cuda_target_with_an_argument(images_sh, tmp_path):
    _, (build, save) = images_sh("--engine=docker", "--tag=7", "--archives", tmp_path, "runtime-cuda12", "--", "--pull")

    name = "localhost/muster-runtime-cuda12:7"
    assert build == f"docker build --target runtime-cuda --tag {name} --build-arg CUDA_VERSION=12.6.3 --pull {ROOT}"
    assert save == f"docker save --output {tmp_path}/runtime-cuda12.tar {name}"


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["--push"], "--push needs --registry"),
        (["--registry", "--push"], "--registry needs a value"),
        (["--registry", "https://registry.example"], "--registry registry.example"),
        (["--tag", "a/b"], "cannot be an image's tag"),
        (["--engine", "kaniko"], "must be docker, podman or buildah"),
        (["--prebuilt", ROOT / "docs"], "not a build folder"),
        (["runtime-gpu"], "neither an option nor an image"),
    ],
)
def test_a_wrong_argument_builds_nothing(images_sh, arguments, error):
    result, calls = images_sh("--engine=docker", *arguments)

    assert (result.returncode, calls) == (1, [])
    assert error in result.stderr
