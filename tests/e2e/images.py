"""Muster's images, built by scripts/images.sh and loaded into the local cluster."""

import shutil

from support.cluster import ROOT, run

IMAGES = ("operator", "runtime-cpu")
COMPILE_SECONDS = 2 * 3600


def load_images(cluster, folder, *options):
    """Builds them in a store of their own under `folder`, so that the machine's Buildah keeps nothing."""
    run([ROOT / "scripts/setup.sh", "buildah"])
    store = folder / "storage.conf"
    store.write_text(f'[storage]\ndriver = "overlay"\ngraphroot = "{folder}/store"\nrunroot = "{folder}/run"\n')
    command = [ROOT / "scripts/images.sh", "--engine", "buildah", "--local-base", "--archives", folder, *options]
    try:
        run([*command, *IMAGES], env={"CONTAINERS_STORAGE_CONF": str(store)}, timeout=COMPILE_SECONDS)
        cluster.script("load", *(folder / f"{image}.tar" for image in IMAGES))
    finally:
        shutil.rmtree(folder, ignore_errors=True)
